GO ?= go
FUZZ ?= .
FUZZTIME ?= 10s
FUZZJOBS ?= $(shell getconf _NPROCESSORS_ONLN)
TARGETS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
TESTFLAGS ?=
BENCHFLAGS ?=

LINT_VERSION := v2.15.0
LINT := $(CURDIR)/bin/tools/$(LINT_VERSION)/golangci-lint
SUITE := internal/clientsuite
KAFKAJS := $(SUITE)/drivers/javascript/node_modules/.package-lock.json
MODULES = $(patsubst %/go.mod,%,$(shell find . -name go.mod -not -path '*/node_modules/*' -not -path './.*'))

# The race detector needs cgo, and so a C compiler with the C library's headers.
RACE ?= $(shell test "$$($(GO) env CGO_ENABLED)" = 1 && echo 'int main(void) { return 0; }' | \
	$$($(GO) env CC) -include stdlib.h -x c -o /dev/null - 2>/dev/null && echo -race)

# These packages move many megabytes or crash a log at every call, which takes the race detector a
# quarter of an hour. It sees them in test-race. In test it sees the rest, and the log's concurrent tests.
HEAVY := internal/clientcmd internal/clientcmd/backup $(addprefix internal/e2e/,backup compat limits membership moves repair security) partition/seglog
LIGHT = $(filter-out $(addprefix highwater/,$(HEAVY)),$(shell $(GO) list ./...))
CONCURRENT := 'Race|Concurrent|Prefetch|ReadOn|Share|Wait'

.PHONY: build dist test test-race test-clients test-console test-dist test-franz-go bench bench-core lint fuzz docs pins clean help

build: ## Build bin/highwater-node and bin/highwater
	CGO_ENABLED=0 $(GO) build -trimpath -o bin/highwater-node ./cmd/node
	CGO_ENABLED=0 $(GO) build -trimpath -o bin/highwater ./cmd/client

dist: ## Build the archives and Debian packages for TARGETS in dist/ (see docs/install.md)
	CGO_ENABLED=0 $(GO) run -trimpath ./internal/dist -o dist $(TARGETS)

test: ## Run the tests, which need only Go
	$(if $(RACE),,@echo "Testing without the race detector, which needs cgo and a C compiler.")
	$(GO) test $(RACE) -timeout 20m $(TESTFLAGS) $(LIGHT)
	$(GO) test $(RACE) -timeout 20m -run $(CONCURRENT) $(TESTFLAGS) ./partition/seglog
	$(GO) test -p 3 -timeout 20m $(TESTFLAGS) $(addprefix ./,$(HEAVY))
	$(GO) test -C internal/bench -timeout 20m $(TESTFLAGS) ./...

test-race: ## Run all of those tests under the race detector, which takes about half an hour
	$(GO) test -race -timeout 40m $(TESTFLAGS) ./...
	$(GO) test -C internal/bench -race -timeout 20m $(TESTFLAGS) ./...

test-clients: $(KAFKAJS) ## Run seven Kafka clients and the examples against real nodes (see docs/testing.md)
	$(GO) test -C $(SUITE) -count=1 -v -parallel 4 -timeout 15m -skip TestUpstream $(TESTFLAGS) .

test-console: ## Drive the web console in headless Chromium (see docs/testing.md)
	$(GO) test -C internal/consolesuite -count=1 -v -timeout 10m $(TESTFLAGS) .

test-dist: ## Run a cluster from the archive, the Debian package, a fresh clone and the Compose file (partly needs root)
	$(GO) test -C internal/distsuite -count=1 -v -timeout 20m $(TESTFLAGS) .

test-franz-go: ## Run franz-go's own TestGroupETL and TestTxnEtl against three nodes, plain and with dropped connections
	$(GO) test -C $(SUITE) -count=1 -v -timeout 20m -run TestUpstream $(TESTFLAGS) .

# Without npm, the suite says that it skips KafkaJS.
$(KAFKAJS): $(SUITE)/drivers/javascript/package-lock.json
	if command -v npm >/dev/null; then cd $(<D) && npm ci --no-audit --no-fund; fi

bench: build ## Measure against JetStream, Kafka and the bare disk (see docs/benchmark.md; BENCHFLAGS=--help)
	CGO_ENABLED=0 $(GO) build -C internal/bench -trimpath -o $(CURDIR)/bin/tools/ . github.com/nats-io/nats-server/v2
	@bin/tools/bench run $(BENCHFLAGS)

bench-core: ## Measure one partition's restart, offset commits, a rebuild and compaction (see docs/performance.md)
	$(GO) test -run '^$$' -bench OnePartition -benchtime 1x ./internal/e2e
	$(GO) test -run '^$$' -bench Commit -benchtime 200x ./internal/e2e/groups
	$(GO) test -run '^$$' -bench Rebuild -benchtime 1x ./internal/e2e/retention
	$(GO) test -run '^$$' -bench Compact -benchtime 1x ./partition/cleaner

lint: $(LINT) ## Run go vet and golangci-lint on every module
	@set -e; for module in $(MODULES); do \
		echo "lint $$module"; \
		(cd $$module && $(GO) vet ./... && $(LINT) run --allow-serial-runners --config $(CURDIR)/.golangci.yml ./...); \
	done

$(LINT):
	GOBIN=$(@D) $(GO) install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)

fuzz: ## Fuzz each target that matches FUZZ (a regexp) for FUZZTIME (10s), FUZZJOBS at once (one per CPU)
	@GO='$(GO)' .ci/fuzz '$(value FUZZ)' '$(FUZZTIME)' '$(FUZZJOBS)'

docs: ## Write docs/commands.md and docs/settings.md from the code
	$(GO) test ./internal/reference -run TestTheManualIsCurrent -update

pins: ## Add what is new to the pinned interfaces (see docs/compatibility.md)
	$(GO) test -run 'Pinned|OpensWhole|MetricsOfARealCluster' ./consumer ./partition ./transport \
		$(addprefix ./internal/,cluster console console/search e2e/compat e2e/metrics monitor node transaction) -update

clean: ## Delete what was built
	rm -rf bin dist

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "%-24s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

-include jepsen/jepsen.mk jepsen/vagrant/vagrant.mk
