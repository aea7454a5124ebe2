//go:build !linux

package netns

import (
	"errors"

	"highwater/jepsen/host"
)

// Check says why this machine cannot have such hosts.
func Check() error { return errors.New("network namespaces need Linux") }

// Open fails as Check does.
func Open(Options) (host.Cluster, error) { return nil, Check() }
