# `make help` lists the targets; docs/guides/development.md explains them.

# The targets of one run are ordered: check-guest must see the builds before guest replaces them.
.NOTPARALLEL:
.PHONY: build guest check-guest wheel demo test test-quick test-python test-kubernetes test-engines image soak bench bench-kubernetes lint openapi compat vuln release clean help

PACKAGES ?= ./...
TESTFLAGS ?=
PYTESTFLAGS ?=
BENCHFLAGS ?=
HUMANEVAL ?=
IMAGE ?= warmpool:dev

# The generator runs here, even when the environment asks for a cross-compiled warmpool.
GEN := GOOS= GOARCH= go run ./internal/sandbox/guestbin/gen
GO_TEST = hack/no-leaks go test -race -count=1 -parallel 8 -timeout 30m $(TESTFLAGS)

build: guest ## Build bin/warmpool (the default)
	go build -o bin/warmpool ./cmd/warmpool

guest: ## Rebuild the embedded guest if its sources changed
	@$(GEN)

check-guest: ## Fail if the embedded guest is stale or differs from a rebuild
	@$(GEN) -check

wheel: guest ## Build the Python package, with the program inside, in dist/
	rm -rf dist
	hack/python -m build --no-isolation --wheel --outdir dist clients/python

image: guest ## Build the server's image, named IMAGE, for GOARCH
	CGO_ENABLED=0 GOOS=linux go build -trimpath -ldflags '-s -w' -o bin/image/warmpool ./cmd/warmpool
	docker build --platform linux/$$(go env GOARCH) --file deploy/Dockerfile --tag $(IMAGE) bin/image

demo: build ## Run examples/jobs.jsonl on a real engine
	hack/with-engine bin/warmpool batch --image warmpool-test/debian:1 examples/jobs.jsonl

test: guest lint compat ## Lint, run every test on one engine, then those that depend on it on the others
	hack/with-engine $(GO_TEST) $(PACKAGES)
ifeq ($(PACKAGES),./...)
	$(MAKE) test-python
endif
ifneq ($(filter ./... ./integration%,$(PACKAGES)),)
	hack/with-engine hack/other-engines $(GO_TEST) ./integration
endif

test-quick: guest ## Run the Go tests that need no engine, without the race detector
	go test -short $(TESTFLAGS) $$(go list $(PACKAGES) | grep -v /integration)

test-python: wheel ## Run the Python tests on the wheel, Inspect's suite and schemathesis among them
	hack/with-engine hack/no-leaks hack/python -m pytest clients/python $(PYTESTFLAGS)

test-kubernetes: guest ## Run the integration tests on a private cluster, with the RBAC of deploy/
	hack/with-engine hack/with-cluster go test -tags kubernetes -race -count=1 -parallel 6 -timeout 40m \
		-skip "$$(hack/portable-tests)" $(TESTFLAGS) ./integration

test-engines: guest ## Test cgroup v2, rootless Podman and gVisor in an emulated virtual machine; takes TESTFLAGS=-test.run=…
	hack/vm-engines $(TESTFLAGS)

soak: guest ## Run 100,000 mixed jobs, and workspaces for 10 minutes, while containers, servers and the engine fail
	hack/with-engine go test -count=1 -timeout 0 -v ./integration -run '^Test(Workspace)?Soak$$' -soak.jobs 100000 -soak.time 10m $(TESTFLAGS)

bench: build wheel ## Measure warmpool beside its alternatives; takes HUMANEVAL=path and BENCHFLAGS=
	bash -c '. hack/lib.sh; need git git; need restic restic; need /usr/bin/time time' bench
	go build -o bin/bench ./integration/bench
	hack/with-engine bin/bench -humaneval "$(HUMANEVAL)" $(BENCHFLAGS)

bench-kubernetes: build ## Measure a warm pod beside kubectl exec, on a private cluster
	go build -o bin/bench ./integration/bench
	hack/with-engine hack/with-cluster bin/bench -only cluster $(BENCHFLAGS)

lint: ## Run the linters, and compile for macOS and Windows
	hack/lint

openapi: ## Rewrite docs/openapi.json from the routes
	go test ./internal/front/server -run CommittedDocument -update

compat: ## Fail if the Go or HTTP API breaks the last release's in a way that the changelog does not name
	hack/compat

vuln: ## Look for known vulnerabilities in the code that is called; takes VULNDB=
	hack/vuln

release: check-guest ## Build archives and wheels for Linux and macOS, with checksums, in dist/release/
	hack/release

clean: ## Remove bin/ and dist/
	rm -rf bin dist

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-16s %s\n", $$1, $$2 }' Makefile
