# `make build`, `demo`, `test`, `install` and `dist` need only Go. docs/development.md describes every target.

PREFIX  ?= /usr/local
DISTDIR ?= dist
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)

GOLANGCI_LINT_VERSION := v2.15.0
KAFKA_VERSIONS        := 2.8.2 3.9.2 4.4.0

GOLANGCI_LINT := .cache/bin/golangci-lint
KAFKA_JARS    := $(KAFKA_VERSIONS:%=.cache/kafka/%)
APPLICATIONS  := .cache/applications/$(lastword $(KAFKA_VERSIONS))
DIST          := klamm-$(VERSION)-$(shell go env GOOS)-$(shell go env GOARCH)

# The race detector needs cgo, and so a C compiler.
RACE ?= $(shell [ "$$(go env CGO_ENABLED)" = 1 ] && command -v "$$(go env CC)" >/dev/null && echo -race)

.PHONY: build demo test interop chaos fuzz lint bench jars install dist clean

build:
	CGO_ENABLED=0 go build -trimpath -ldflags '-s -w -X main.version=$(VERSION)' -o bin/klamm ./cmd/klamm

demo: build
	@CGO_ENABLED=0 go run -trimpath ./cmd/internal/dev/demo bin/klamm

# `make lint` vets. Doing so here too would analyse every dependency again, for the race detector's build.
# One package more than there are cores fills the time in which tests wait. The detector would sleep a second after each.
test:
	GORACE=atexit_sleep_ms=0 go test -vet=off -p $$(($$(getconf _NPROCESSORS_ONLN) + 1)) $(RACE) $(TESTFLAGS) ./...

interop: jars
	go test -tags interop -count=1 -timeout 30m $(TESTFLAGS) ./cmd/internal/dev/e2e

lint: $(GOLANGCI_LINT)-$(GOLANGCI_LINT_VERSION)
	go vet ./...
	go vet -tags interop ./cmd/internal/...
	$(GOLANGCI_LINT) run ./...

bench: build $(filter .cache/kafka/3.9.%,$(KAFKA_JARS))
	@CGO_ENABLED=0 go run -trimpath ./cmd/internal/dev/bench -klamm bin/klamm $(BENCHFLAGS)

chaos: build
	@CGO_ENABLED=0 go run -trimpath ./cmd/internal/dev/chaos -klamm bin/klamm $(CHAOSFLAGS)

FUZZTIME ?= 1m
fuzz:
	@grep -rHo --include='*_test.go' '^func Fuzz[A-Za-z]*' admin cmd daemon inspect reassign | sed 's|/[^/]*:func | |' | while read -r package target; do \
		echo "$$package $$target"; \
		go test -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZTIME) $(TESTFLAGS) ./$$package || exit; \
	done

jars: $(KAFKA_JARS) $(APPLICATIONS)

# The lists of links and completions come from `go run`, because bin/klamm may be built for another machine.
# A script replaces a link only after that is removed, or it would be written over the binary.
install: SCRIPT = cmd/klamm/kafka-script.sh
install: ROOT = $(DESTDIR)$(PREFIX)
install: KLAMM = GOOS= GOARCH= CGO_ENABLED=0 go run -trimpath ./cmd/klamm
install: build
	mkdir -p '$(ROOT)' && cd '$(ROOT)' && mkdir -p bin lib/systemd/system share/klamm/configs share/doc/klamm \
		share/bash-completion/completions share/zsh/site-functions share/fish/vendor_completions.d
	install -m 755 bin/klamm '$(ROOT)/bin/klamm'
	install -m 644 configs/*.properties configs/*.yml '$(ROOT)/share/klamm/configs'
	install -m 644 docs/*.md '$(ROOT)/share/doc/klamm'
	sed 's|/usr/local|$(or $(PREFIX),/usr/local)|' configs/klamm.service > '$(ROOT)/lib/systemd/system/klamm.service'
	$(KLAMM) completion bash > '$(ROOT)/share/bash-completion/completions/klamm'
	$(KLAMM) completion zsh > '$(ROOT)/share/zsh/site-functions/_klamm'
	$(KLAMM) completion fish > '$(ROOT)/share/fish/vendor_completions.d/klamm.fish'
	@names=$$($(KLAMM) links) && mark=$$(sed -n 2p $(SCRIPT)) && for name in $$names; do \
		path='$(ROOT)/bin/'$$name; \
		if [ -L "$$path" ]; then [ "$$(readlink "$$path")" = klamm ]; \
		else [ ! -e "$$path" ] || grep -qsxF "$$mark" "$$path"; \
		fi || { echo "Kept $$path, which is not Klamm's." >&2; continue; }; \
		case $$name in \
		*.sh) rm -f "$$path" && install -m 755 $(SCRIPT) "$$path";; \
		*) [ -L "$$path" ] || ln -sf klamm "$$path";; \
		esac || exit; \
	done

dist:
	rm -rf '$(DISTDIR)/$(DIST)'
	$(MAKE) install DESTDIR='$(DISTDIR)/$(DIST)' PREFIX=
	tar -C '$(DISTDIR)' --owner=0 --group=0 -czf '$(DISTDIR)/$(DIST).tar.gz' $(DIST)
	rm -r '$(DISTDIR)/$(DIST)'

clean:
	rm -rf bin dist

$(GOLANGCI_LINT)-$(GOLANGCI_LINT_VERSION):
	GOBIN='$(abspath $(@D))' go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
	touch $@

# The folder gets its name last, so an interrupted download is never taken for a whole one.
$(APPLICATIONS): PROFILE = -Papplications
$(KAFKA_JARS) $(APPLICATIONS):
	rm -rf $@.part
	mvn --batch-mode --quiet --file cmd/internal/dev/testbed/pom.xml -Dkafka.version=$(@F) $(PROFILE) \
		org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies \
		-DincludeScope=runtime -DexcludeArtifactIds=slf4j-log4j12,slf4j-reload4j -DoutputDirectory='$(abspath $@).part'
	mv $@.part $@
