PREFIX  := /usr/local
GO      := scripts/with-go go
CACHE   := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/gpusensor
VERSION := $(shell git describe --tags --long --always --dirty --abbrev=12 2>/dev/null || echo unknown)
# fmahash keeps arm64 from fusing a multiplication with an addition, so that all of a cell's hosts round alike.
BUILD   := build -trimpath -tags urfave_cli_no_docs -gcflags 'gpusensor/...=-d=fmahash=qn' \
           -ldflags '-s -w -X main.version=$(VERSION)'
HOOK    := -static -Os -s -Wall -ffreestanding -fno-stack-protector internal/host/hookguard/launcher/main.c
# On the machines that guard.h knows, the launcher needs no C library.
NO_LIBC  = $(if $(filter x86_64-% aarch64-%,$(shell $(CC) -dumpmachine)),-nostdlib)
OUTPUT  := bin/gpusensor
LINT    := $(CACHE)/golangci-lint-v2.15.0/golangci-lint
NFPM    := $(CACHE)/nfpm-v2.48.0/nfpm
# Compilers for glibc 2.17, that of EL7.
OLD     := $(CACHE)/glibc-2.17
CC_amd64 := $(OLD)/bin/x86_64-conda-linux-gnu-gcc
CC_arm64 := $(OLD)/bin/aarch64-conda-linux-gnu-gcc

# Random tests have the same seeds everywhere.
export RAPID_SEED ?= 1

# go-nvml binds every function, the deprecated ones too.
export CGO_CFLAGS ?= -O2 -g -Wno-deprecated-declarations

.PHONY: build install quick test test-arm64 test-seeds lint bench docs dist check-dist check-hardware dependencies clean

# The program is copied as an installation would: the linker leaves its file cached in huge
# pages, which count whole towards the resident size of each process that runs it.
build:
	CGO_ENABLED=1 $(GO) $(BUILD) -o $(OUTPUT).linked .
	install $(OUTPUT).linked $(OUTPUT) && rm $(OUTPUT).linked
	$(CC) $(HOOK) $(NO_LIBC) -o $(OUTPUT)-hook

install: build
	packaging/stage bin/gpusensor "$(DESTDIR)/" "$(PREFIX)"

dependencies:
	scripts/test-dependencies $(CACHE)

# Linking the tests takes as long as running them, so the binaries are kept.
# Four run at once, even on two cores, since many tests only wait for a timeout.
quick:
	$(GO) test -short -p 4 -parallel 4 -o bin/tests/ ./...

test: dependencies
	$(GO) test -count=1 -timeout 40m -parallel 4 ./...

# The tests of "make quick", built for arm64 and run under qemu-user with pages of 64K, as Grace hosts have.
# Those of device cgroups are left out: qemu has no bpf call, and its user namespace may not confine anything.
# So are two of launch: under qemu no process adopts orphans, and no signal stays ignored over an exec.
CONFINING := OnlyTheJobsInstanceCanBeOpened|MajorThatOnlyTheAllowedNodesName|InheritedFilterOfV2|SearchLeavesOutTheCgroups
LAUNCHING := EndsAllRanksForOneThatFails|OutlastsAHangup
test-arm64: dependencies $(CC_arm64)
	CGO_ENABLED=1 GOARCH=arm64 CC=$(CC_arm64) $(GO) test -short -count=1 -timeout 40m -skip '$(CONFINING)|$(LAUNCHING)' \
		-exec 'env QEMU_PAGESIZE=65536 $(CURDIR)/scripts/with-arm64 $(CACHE)/arm64/usr/aarch64-linux-gnu/lib' ./...

# Holds "gpusensor why" against the real scheduler with other seeds than those of the test.
FIRST_SEED := 1
SEEDS      := 200
test-seeds: dependencies
	WHY_SEEDS="$$(seq $(FIRST_SEED) $$(($(FIRST_SEED) + $(SEEDS) - 1)))" \
		$(GO) test -count=1 -v -timeout 0 -parallel 4 -run TestWhyAgreesWithTheScheduler ./internal/testing/e2e

lint: $(LINT)
	$(GO) vet -tags dist ./...
	scripts/with-go $(LINT) run --build-tags dist ./...

bench: dependencies
	$(GO) test -run '^$$' -bench '$(or $(BENCH),.)' -benchtime 1x -timeout 3h ./internal/testing/e2e
	$(GO) test -run '^$$' -bench '$(or $(BENCH),.)' ./internal/host/grant ./internal/admin/why

docs:
	UPDATE_DOCS=1 $(GO) test -count=1 -run Reference ./sensor ./internal/cli

dist: $(NFPM) release-amd64 release-arm64
	packaging/dist bin/release $(NFPM)

release-%: $(CC_arm64)
	CGO_ENABLED=1 GOARCH=$* CC=$(CC_$*) $(GO) $(BUILD) -o bin/release/$*/gpusensor .
	$(CC_$*) $(HOOK) -nostdlib -o bin/release/$*/gpusensor-hook
	$(OLD)/bin/patchelf --remove-rpath bin/release/$*/gpusensor

check-dist: dist dependencies
	OLD_TOOLCHAIN=$(OLD) NFPM=$(NFPM) $(GO) test -count=1 -timeout 20m -parallel 4 -tags dist -run Release ./internal/testing/e2e

# Needs no Go: it uses a binary that was built elsewhere.
check-hardware:
	scripts/check-hardware $(or $(GPUSENSOR),bin/gpusensor)

clean:
	rm -rf bin dist

$(LINT):
	GOBIN=$(@D) $(GO) install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0

$(NFPM):
	GOBIN=$(@D) $(GO) install github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0

$(CC_arm64):
	@command -v micromamba >/dev/null || { echo "this needs micromamba, to fetch compilers for glibc 2.17" >&2; exit 1; }
	rm -rf $(OLD)
	micromamba create -y -q -p $(OLD) -c conda-forge patchelf \
		gcc_impl_linux-64 sysroot_linux-64=2.17 gcc_impl_linux-aarch64 sysroot_linux-aarch64=2.17
