# `make build`, `demo`, `test`, `install` and `dist` need only Go. docs/development.md describes every target.

PREFIX  ?= /usr/local
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)

GOLANGCI_LINT_VERSION := v2.15.0
KAFKA_VERSIONS        := 2.8.2 3.9.2 4.4.0

GOLANGCI_LINT := .cache/bin/golangci-lint
KAFKA_JARS    := $(KAFKA_VERSIONS:%=.cache/kafka/%)
DIST          := klamm-$(VERSION)-$(shell go env GOOS)-$(shell go env GOARCH)

# The race detector needs cgo, and so a C compiler.
RACE ?= $(shell [ "$$(go env CGO_ENABLED)" = 1 ] && command -v "$$(go env CC)" >/dev/null && echo -race)

.PHONY: build demo test interop lint bench install dist clean

build:
	CGO_ENABLED=0 go build -trimpath -ldflags '-X main.version=$(VERSION)' -o bin/klamm ./cmd/klamm

demo: build
	@CGO_ENABLED=0 go run -trimpath ./cmd/internal/demo bin/klamm

test:
	go test $(RACE) $(TESTFLAGS) ./...

interop: $(KAFKA_JARS)
	go test -tags interop -count=1 -timeout 15m $(TESTFLAGS) ./cmd/internal/e2e

lint: $(GOLANGCI_LINT)-$(GOLANGCI_LINT_VERSION)
	go vet ./...
	go vet -tags interop ./cmd/internal/...
	$(GOLANGCI_LINT) run ./...

bench: build $(filter .cache/kafka/3.9.%,$(KAFKA_JARS))
	@CGO_ENABLED=0 go run -trimpath ./cmd/internal/bench -klamm bin/klamm $(BENCHFLAGS)

install: build
	cmd/klamm/install.sh bin/klamm '$(PREFIX)' '$(DESTDIR)'

dist: build
	rm -rf dist/$(DIST)
	cmd/klamm/install.sh bin/klamm /usr/local '' dist/$(DIST)
	tar -C dist -czf dist/$(DIST).tar.gz $(DIST)

clean:
	rm -rf bin dist

$(GOLANGCI_LINT)-$(GOLANGCI_LINT_VERSION):
	GOBIN='$(abspath $(@D))' go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
	touch $@

# The folder gets its name last, so an interrupted download is never taken for a whole one.
.cache/kafka/%:
	rm -rf $@.part
	mvn --batch-mode --quiet --file cmd/internal/testbed/pom.xml -Dkafka.version=$* \
		org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies \
		-DincludeScope=runtime -DexcludeArtifactIds=slf4j-log4j12,slf4j-reload4j -DoutputDirectory='$(abspath $@).part'
	mv $@.part $@
