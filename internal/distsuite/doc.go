// Package distsuite has only tests, which `make test-dist` runs. They build a release from a clone
// of the last commit, and use it as a newcomer would, outside the checkout.
//
// The Debian package and the Compose file are tried in a sandbox, which needs root: a copy-on-write
// view of this system with a network of its own. Neither systemd nor Docker runs there. The tests
// run the commands of the unit and of the services in their place.
package distsuite
