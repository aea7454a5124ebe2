package node

import (
	"highwater/internal/access"
	"highwater/internal/cluster"
)

func newGuard(c Config, member *cluster.Cluster) (*access.Guard, error) {
	if c.AdminPassword != "" {
		c.Logger.Warn("the user admin is a super user here, with the password in --admin-password-file; leave the flag out once the cluster has an administrator")
	}
	return access.NewGuard(access.Config{
		Enforce: c.Auth, Policy: member.Policy, SuperUsers: c.Settings.SuperUserNames(), AdminPassword: c.AdminPassword, Logger: c.Logger,
	})
}
