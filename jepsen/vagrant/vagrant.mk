# Targets for the Vagrant cluster. See docs/vagrant.md.

.PHONY: jepsen-vagrant jepsen-vagrant-emulated test-vagrant vagrant-payload vagrant-up

GUEST := bin/guest

jepsen-vagrant: bin/jepsen vagrant-up ## Bring the Vagrant machines up, and run the faults against them
	bin/jepsen run --hosts vagrant --node $(GUEST)/highwater-node $(JEPSEN_FLAGS) $(if $(TIME_SCALE),--time-scale '$(TIME_SCALE)')

jepsen-vagrant-emulated: ## The same on emulated machines, which it then destroys; needs root, but no KVM
	jepsen/vagrant/emulate.sh sh -c 'make jepsen-vagrant && vagrant destroy --force'

test-vagrant: vagrant-up ## Check that each fault takes effect on the Vagrant machines, and heals
	$(GO) test -tags vagrant -count=1 -v -timeout 30m -run TestFaults $(TESTFLAGS) ./jepsen/host/vagrant

# The Vagrantfile builds vagrant-payload, even for machines that are up already.
vagrant-up:
	@command -v vagrant >/dev/null || { echo "vagrant is not installed. See docs/vagrant.md." >&2; exit 1; }
	vagrant up

# What the Vagrantfile copies into each machine. It also builds the client for this one.
vagrant-payload: build
	CGO_ENABLED=0 GOOS=linux $(GO) build -trimpath -o $(GUEST)/highwater-node ./cmd/node
	CGO_ENABLED=0 GOOS=linux $(GO) build -trimpath -o $(GUEST)/highwater ./cmd/client
	cp jepsen/vagrant/highwater.service $(GUEST)/
