package node

import (
	"context"

	"highwater/internal/access"
	"highwater/internal/cluster"
)

// newGuard first catches up, so that a node which was down neither admits a user who has been
// deleted meanwhile, nor refuses a new one, which clients take as final.
func newGuard(ctx context.Context, c Config, member *cluster.Cluster) (*access.Guard, error) {
	if c.Auth && member.RefreshPolicy(ctx) != nil && ctx.Err() == nil {
		c.Logger.Warn("this node has yet to catch up with the metadata group; until it has, it goes by the users and rules that it last saved")
	}
	if c.AdminPassword != "" {
		c.Logger.Warn("the user admin is a super user here, with the password in --admin-password-file; leave the flag out once the cluster has an administrator")
	}
	return access.NewGuard(access.Config{
		Enforce: c.Auth, Policy: member.Policy, SuperUsers: c.Settings.SuperUserNames(), AdminPassword: c.AdminPassword, Logger: c.Logger,
	})
}
