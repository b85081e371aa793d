GO      := scripts/with-go go
CACHE   := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/gpusensor
VERSION := $(shell git describe --tags --long --always --dirty --abbrev=12 2>/dev/null || echo unknown)
BUILD   := -trimpath -tags urfave_cli_no_docs -ldflags '-s -w -X main.version=$(VERSION)'
LINT    := v2.15.0

.PHONY: build test lint bench docs check-hardware dependencies clean

build:
	CGO_ENABLED=1 $(GO) build $(BUILD) -o bin/gpusensor .

dependencies:
	scripts/test-dependencies $(CACHE)

test: dependencies
	RAPID_SEED=1 $(GO) test -count=1 -timeout 40m -parallel 4 ./...

lint: $(CACHE)/golangci-lint-$(LINT)/golangci-lint
	$(GO) vet ./...
	scripts/with-go $< run ./...

$(CACHE)/golangci-lint-$(LINT)/golangci-lint:
	GOBIN=$(@D) $(GO) install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT)

bench: dependencies
	$(GO) test -p 1 -run '^$$' -bench '$(or $(BENCH),.)' -benchtime 1x -timeout 40m ./internal/e2e
	$(GO) test -run '^$$' -bench '$(or $(BENCH),.)' ./internal/grant

docs:
	UPDATE_DOCS=1 $(GO) test -count=1 -run Reference ./...

# Needs no Go: it uses a binary that was built elsewhere.
check-hardware:
	scripts/check-hardware $(or $(GPUSENSOR),bin/gpusensor)

clean:
	rm -rf bin dist
