VERSION   ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
IMAGE     ?= registry.invalid/nodewake
PLATFORMS ?= linux/amd64,linux/arm64

NODEWAKE_TOOLS ?= $(HOME)/.cache/nodewake/tools-2
export NODEWAKE_TOOLS

# Property tests repeat exactly. RAPID_SEED=0 draws new cases.
RAPID_SEED ?= 1
export RAPID_SEED

.PHONY: build tools test lint demo bench manifests image help

build: ## Build bin/nodewake
	go build -ldflags '-X main.version=$(VERSION)' -o bin/nodewake ./cmd/nodewake

tools: ## Install the control plane, the AWS emulator and the other test tools
	test/tools.sh

test: tools ## Run every test, with the race detector in the binary too
	go build -race -o bin/nodewake-race ./cmd/nodewake
	go build -o /dev/null ./test/demo # Compiled now, so that it does not slow the tests that run beside it.
	NODEWAKE_BINARY='$(CURDIR)/bin/nodewake-race' go test -race -count=1 -timeout 45m ./...

lint: tools ## Run go vet and golangci-lint
	go vet ./...
	PATH="$$NODEWAKE_TOOLS/bin:$$PATH" golangci-lint run --allow-serial-runners ./...

demo: tools ## Show nodewake at work on a local control plane
	go run ./test/demo

bench: tools ## Reproduce docs/performance.md, or parts of it with BENCH='admission sync'
	CGO_ENABLED=0 go run ./test/bench $(BENCH) # Static, as in the image.

manifests: tools ## Generate the chart's values schema and the plain YAML
	go test ./manifests -run TestValuesSchemaIsCurrent -update
	go test ./manifests -run TestPlainYAMLIsCurrent -update

image: ## Build the image and push it to IMAGE, a repository of yours
	docker buildx build --platform '$(PLATFORMS)' --build-arg 'VERSION=$(VERSION)' --tag '$(IMAGE):$(VERSION)' --push .

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "%-10s %s\n", $$1, $$2 }' Makefile
