# Every target but bench and gpu-check needs only Go. Tools are built into .tools/ on first use.

export CGO_ENABLED := 0
TOOLS := $(CURDIR)/.tools
export PATH := $(TOOLS):$(PATH)
KERNEL_GENERATOR := pkg/kernel/gen

.PHONY: build test demo bench gpu-check generate lint tools

build:
	go build -o bin/ ./cmd/...

test:
	go test ./...

# make demo IMAGES=DIR runs on your own images.
demo:
	go build -o bin/ ./cmd/sparsight
	bin/sparsight demo $(if $(IMAGES),--images "$$IMAGES")

# SPARSIGHT_PYTHON names a Python that has the peers; otherwise they are installed, for the version in .python-version.
# make bench ONLY=detect,encode runs some suites, and FLAGS go to sparsight bench. Without SPARSIGHT_DATA, scenes are drawn.
PEERS_VENV := tests/peers/.venv
ONLY := detect,variants,network,backbone,encode,train,start,grid
BENCH_DATA := --data "$$SPARSIGHT_DATA/nwpu-vhr10/val.json" --sparse "$$SPARSIGHT_DATA/airbus-aircraft/images" \
	--crowded "$$SPARSIGHT_DATA/label-formats/dota/images/P0706.png"
bench: $(if $(SPARSIGHT_PYTHON),,$(PEERS_VENV)/bench.installed)
	go build -o bin/ ./cmd/sparsight
	bin/sparsight bench --peers tests/peers --python "$${SPARSIGHT_PYTHON:-$(PEERS_VENV)/bin/python}" \
		--only $(ONLY) $(if $(SPARSIGHT_DATA),$(BENCH_DATA)) $(FLAGS)

$(PEERS_VENV)/pyvenv.cfg: .python-version
	python$$(cat $<) -m venv --clear $(PEERS_VENV)

$(PEERS_VENV)/%.installed: tests/peers/requirements-%.txt $(PEERS_VENV)/pyvenv.cfg
	$(PEERS_VENV)/bin/python -m pip install --quiet --no-compile --disable-pip-version-check -r $<
	@touch $@

# Packs the checks of docs/gpu.md, with data from SPARSIGHT_DATA, for a GPU host that has no Go and no network.
gpu-check:
	tests/cuda/bundle out/gpu-check

# The tools compile in half the time without inlining, debug information and frequent collections.
# The standard library keeps its usual flags, so that it is compiled once for them and for us.
TOOL_FLAGS := -gcflags='all=-l -dwarf=false' -gcflags=std= -ldflags='-s -w'

# $(call tool,NAME,PACKAGE,VERSION) installs a tool, and again when its version changes.
define tool
.PHONY: tool-$(1)
tools: tool-$(1)
tool-$(1): .tools/$(1).$(3)
.tools/$(1).$(3):
	GOGC=400 GOBIN="$(TOOLS)" go install $(TOOL_FLAGS) $(2)@$(3)
	@rm -f .tools/$(1).v* && touch $$@
endef

$(eval $(call tool,buf,github.com/bufbuild/buf/cmd/buf,v1.76.0))
$(eval $(call tool,protoc-gen-go,google.golang.org/protobuf/cmd/protoc-gen-go,v1.36.12))
$(eval $(call tool,protoc-gen-go-grpc,google.golang.org/grpc/cmd/protoc-gen-go-grpc,v1.6.2))
$(eval $(call tool,golangci-lint,github.com/golangci/golangci-lint/v2/cmd/golangci-lint,v2.16.0))
$(eval $(call tool,grpcurl,github.com/fullstorydev/grpcurl/cmd/grpcurl,v1.9.4))

generate: tool-buf tool-protoc-gen-go tool-protoc-gen-go-grpc
	.tools/buf generate
	go generate ./pkg/kernel/...

lint: tool-buf tool-golangci-lint
	.tools/buf lint
	.tools/buf format --diff --exit-code
	go vet ./...
	.tools/golangci-lint run ./...
	cd $(KERNEL_GENERATOR) && go vet ./... && "$(TOOLS)/golangci-lint" run ./...
