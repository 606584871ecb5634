# HOTROW_SERVER chooses the database server: mysql-8.0, mysql-8.4, mysql-9, mariadb or a path.
# See docs/testing.md.

PACKAGES ?= ./...
GOLANGCI_LINT ?= golangci-lint

.PHONY: build test lint clean

build:
	CGO_ENABLED=0 go build -o bin/hotrow ./cmd/hotrow

# -count=1 because go test cannot see that the binary or the server has changed.
test:
	go build -race -o bin/hotrow-race ./cmd/hotrow
	HOTROW_BINARY="$(CURDIR)/bin/hotrow-race" go test -race -count=1 $(TESTFLAGS) $(PACKAGES)

lint:
	$(GOLANGCI_LINT) run
	go vet ./...

clean:
	rm -rf bin dist
