# The fault harness; see docs/faults.md.

JEPSEN_FLAGS = $(if $(DURATION),--duration '$(DURATION)') $(if $(SEED),--seed '$(SEED)') $(if $(FAULTS),--faults '$(FAULTS)') $(if $(CLEANUP),--cleanup '$(CLEANUP)') $(if $(WORKLOAD),--workload '$(WORKLOAD)')
JEPSEN_HOSTS = $(if $(HOSTS),--hosts '$(HOSTS)') $(if $(NODES),--nodes '$(NODES)') $(if $(TIME_SCALE),--time-scale '$(TIME_SCALE)') $(if $(TLS),--tls)
JEPSEN_PACKAGES := iproute2 nftables e2fsprogs

.PHONY: bin/jepsen jepsen jepsen-campaign jepsen-mutants jepsen-ci jepsen-deps

bin/jepsen:
	CGO_ENABLED=0 $(GO) build -trimpath -o $@ ./jepsen

jepsen: build bin/jepsen ## Run three minutes of mixed faults and check the history (DURATION, SEED, FAULTS, CLEANUP, WORKLOAD, HOSTS, NODES, TLS)
	bin/jepsen run $(JEPSEN_HOSTS) $(JEPSEN_FLAGS)

jepsen-campaign: build bin/jepsen ## Run seed after seed for TOTAL (60m), and print the totals
	bin/jepsen campaign $(JEPSEN_HOSTS) $(JEPSEN_FLAGS) $(if $(TOTAL),--total '$(TOTAL)')

jepsen-mutants: bin/jepsen ## Show that the deliberate bugs are caught (needs root)
	bin/jepsen mutants $(if $(SEED),--seed '$(SEED)')

jepsen-ci: build bin/jepsen ## Run a minute of partitions and power loss (needs root)
	bin/jepsen run --hosts netns --duration 1m --faults partition,power $(if $(SEED),--seed '$(SEED)')

jepsen-deps: ## Install the Debian packages that network namespace hosts need (needs root)
	@if [ "$$(dpkg-query -W -f '$${db:Status-Status}\n' $(JEPSEN_PACKAGES) 2>/dev/null | grep -cx installed)" != $(words $(JEPSEN_PACKAGES)) ]; then \
		apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $(JEPSEN_PACKAGES); \
	fi
