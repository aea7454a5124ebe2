// Package vagrant runs the harness's nodes on the machines of the project's Vagrantfile.
//
// The machines must be up. They are reached over one multiplexed ssh connection each, on the
// provider's management network, so faults on the private network never cut the harness off.
// Power is cut through the provider, by the ids that Vagrant keeps for this project alone.
// Everything else is done inside the machines, by guest.sh.
//
// A run has its own binary, systemd unit and disk in each machine. The provisioned node is stopped
// for as long as the cluster is open, and its data is left alone.
package vagrant
