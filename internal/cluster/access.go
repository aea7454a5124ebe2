package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"

	"highwater/fsm/metadata"
	"highwater/internal/access"
	"highwater/internal/notify"
)

// Policy returns this node's copy of the users, rules and quotas. It takes no lock and needs no quorum.
func (c *Cluster) Policy() *access.Policy { return c.State().Policy() }

// RefreshPolicy fetches the changes that this node has missed. It waits out one election, and
// then Policy remains the saved copy.
func (c *Cluster) RefreshPolicy(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, c.electionTime())
	defer cancel()
	for {
		if _, err := c.catchUp(ctx); err == nil || !notify.Sleep(ctx, tick) {
			return err
		}
	}
}

// AlterUsers makes one change each to several users, and returns the outcome of each. Like the other
// changes to access, any node takes it, and it returns once the nodes that are up decide by it.
func (c *Cluster) AlterUsers(ctx context.Context, changes []metadata.AlterUser) []error {
	if len(changes) == 0 {
		return nil
	}
	outcomes := make([]error, len(changes))
	err := c.alterAccess(ctx, false, func(policy *access.Policy) metadata.AlterAccess {
		sound := metadata.AlterAccess{DecoyKey: []byte(rand.Text())}
		for i, change := range changes {
			if outcomes[i] = change.Check(policy.User(change.Name)); outcomes[i] == nil {
				sound.Users = append(sound.Users, change)
			}
		}
		return sound
	})
	for i := range outcomes {
		outcomes[i] = cmp.Or(outcomes[i], err)
	}
	return outcomes
}

// AddRules adds rules, all or none.
func (c *Cluster) AddRules(ctx context.Context, rules []access.Rule) error {
	return c.alterAccess(ctx, false, func(*access.Policy) metadata.AlterAccess { return metadata.AlterAccess{AddRules: rules} })
}

// DeleteRules deletes the rules that any filter selects, all or none, and returns those of each filter.
func (c *Cluster) DeleteRules(ctx context.Context, filters []access.Filter) ([][]access.Rule, error) {
	selected := make([][]access.Rule, len(filters))
	err := c.alterAccess(ctx, false, func(policy *access.Policy) metadata.AlterAccess {
		for i, f := range filters {
			selected[i] = policy.Select(f)
		}
		all := slices.Concat(selected...)
		slices.SortFunc(all, access.Rule.Compare)
		return metadata.AlterAccess{DeleteRules: slices.Compact(all)}
	})
	if err != nil {
		return nil, err
	}
	return selected, nil
}

// AlterQuotas changes quotas, all or none. With dryRun, it only says whether it could.
func (c *Cluster) AlterQuotas(ctx context.Context, changes []metadata.AlterQuota, dryRun bool) error {
	return c.alterAccess(ctx, dryRun, func(*access.Policy) metadata.AlterAccess { return metadata.AlterAccess{Quotas: changes} })
}

// alterAccess catches up before it plans. A node that is behind would otherwise find nothing to
// revoke, and say so.
func (c *Cluster) alterAccess(ctx context.Context, dryRun bool, plan func(*access.Policy) metadata.AlterAccess) error {
	ctx, cancel := context.WithTimeout(ctx, maxChangeTime)
	defer cancel()
	if _, err := c.catchUp(ctx); err != nil {
		return ErrNoController // whatever became of the barrier, nothing was changed
	}
	_, err := c.change(ctx, dryRun, func(state *metadata.State) (metadata.Command, error) {
		change := plan(state.Policy())
		if len(change.Users)+len(change.AddRules)+len(change.DeleteRules)+len(change.Quotas) == 0 {
			return metadata.Command{}, errNoChange
		}
		return metadata.Command{AlterAccess: &change}, nil
	})
	if errors.Is(err, errNoChange) {
		return nil
	}
	return err
}
