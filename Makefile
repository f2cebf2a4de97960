MODULES  := . bench examples
FEATURES := ./lock/... ./getorlock/... ./bloomlua/...
SERVERS  := redis7.0 redis8 valkey8
FUZZTIME ?= 10s

GO_TEST := go test -race -count=1 -timeout 30m
# go test hides what passing packages print, so this is what names the backend.
PREPARE := go run -race ./internal/testserver/prepare

.PHONY: help test test-servers drill demo bench lint generate fuzz race-detector

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-13s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)
	@echo
	@echo '  REDISLUA_SERVER    one of: $(SERVERS)'
	@echo '  REDISLUA_BACKEND   docker or local; by default, the first that works'

test: race-detector ## Run all tests on real Redis, and the features again on Cluster
	$(PREPARE)
	$(GO_TEST) ./...
	REDISLUA_TOPOLOGY=cluster $(GO_TEST) $(FEATURES)
	cd examples && $(GO_TEST) ./...
	cd bench && $(GO_TEST) ./...

test-servers: race-detector ## Run the root module's tests on Redis 7.0, Redis 8 and Valkey 8
	for server in $(SERVERS); do \
		export REDISLUA_SERVER=$$server; \
		$(PREPARE) && $(GO_TEST) ./... || exit; \
	done

drill: ## Run the failure drills at full length
	REDISLUA_DRILL=full go test -v -count=1 -timeout 60m ./internal/drill/

demo: ## Compare plain cache-aside with this toolkit, on a small shop
	cd examples && go run ./demo

bench: ## Measure this toolkit beside other libraries
	cd bench && go run .

# With -race, the linters and the tests share one build of the dependencies.
lint: race-detector ## Lint the Go modules and the Lua scripts, installing the linters if need be
	for module in $(MODULES); do \
		(cd $$module && export GOFLAGS="$$GOFLAGS -race" && \
			go vet ./... && "$(CURDIR)/scripts/golangci-lint.sh" run ./...) || exit; \
	done
	@scripts/need.sh luacheck lua-check
	luacheck --quiet lua

generate: ## Place the shared helpers in the Lua scripts
	go generate ./...

fuzz: ## Run each fuzz test for FUZZTIME (10s)
	scripts/fuzz.sh $(FUZZTIME)

# Except on macOS, the race detector needs a C compiler.
race-detector:
	@[ "$$(go env GOOS)" = darwin ] || scripts/need.sh $$(go env CC | cut -d ' ' -f 1) gcc libc6-dev
