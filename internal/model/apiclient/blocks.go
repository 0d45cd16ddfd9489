package apiclient

import (
	"time"

	"github.com/toolvigil/toolvigil/internal/model/blocking"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// The endpoints for blocks.
var (
	Blocks = Endpoint[BlocksRequest, BlocksResponse]{
		Method: "GET", Path: "/api/v1/blocks", Access: Read, Summary: "Blocks, the last placed first."}
	Block = Endpoint[ByID, BlockStatus]{
		Method: "GET", Path: "/api/v1/blocks/{id}", Access: Read, Summary: "One block, with who enforces it and who does not."}
	PreviewBlock = Endpoint[record.Target, BlockPreview]{
		Method: "GET", Path: "/api/v1/block-preview", Access: Read, Summary: "The calls of the last day that a block would have stopped."}
	PlaceBlock = Endpoint[PlaceBlockRequest, record.Block]{
		Method: "POST", Path: "/api/v1/blocks", Access: Act, Summary: "Tell every guard to stop some calls."}
	LiftBlocks = Endpoint[LiftBlocksRequest, BlocksResponse]{
		Method: "POST", Path: "/api/v1/unblock", Access: Act, Summary: "Lift a block by its id, or every block that has the given fields."}
	SyncGuard = Endpoint[SyncRequest, BlocksResponse]{
		Method: "POST", Path: "/api/v1/guards/sync", Access: Guard,
		Summary: "A guard says what it enforces, and gets the blocks that stand for its agent."}
)

// BlocksRequest selects the blocks that were in force at some time in a period.
type BlocksRequest struct {
	Range
	Page
	Active bool `json:"active,omitzero" jsonschema:"True leaves out those that were lifted or have expired."`
}

// BlocksResponse holds blocks.
type BlocksResponse struct {
	Blocks []record.Block `json:"blocks"`
	Next   string         `json:"next,omitzero" jsonschema:"The cursor of the next page, if there is one."`
}

// BlockStatus says which guards enforce a block, and which agents could still make the calls that it should stop.
type BlockStatus struct {
	Block     record.Block      `json:"block"`
	Enforcing int               `json:"enforcing" jsonschema:"The guards that stand before what it names, and have just confirmed it."`
	Uncertain int               `json:"uncertain" jsonschema:"The guards that have confirmed it, but not said what they stand before."`
	Absent    []blocking.Absent `json:"absent" jsonschema:"The guards of the last half hour that it could apply to, and that have not."`
	Unguarded []AgentCalls      `json:"unguarded" jsonschema:"The agents that made such calls in the last hour with no guard at all."`
	Unheard   []AgentCalls      `json:"unheard" jsonschema:"The agents that made them through a guard which has exited, or does not ask for blocks."`
}

// AgentCalls counts the calls of one agent that match a block's target.
type AgentCalls struct {
	record.Agent
	Calls    uint64    `json:"calls"`
	AllCalls uint64    `json:"all_calls" jsonschema:"All the agent's calls in the same time."`
	Guarded  uint64    `json:"guarded" jsonschema:"How many of calls went through a guard, which could have stopped them."`
	Last     time.Time `json:"last"`
}

// BlockPreview answers PreviewBlock.
type BlockPreview struct {
	Calls    uint64       `json:"calls"`
	AllCalls uint64       `json:"all_calls" jsonschema:"All the fleet's calls in the same time."`
	Agents   []AgentCalls `json:"agents"`
}

// PlaceBlockRequest places a block.
type PlaceBlockRequest struct {
	record.Target
	Reason  string `json:"reason" jsonschema:"Why. Guards and timelines show it."`
	By      string `json:"by" jsonschema:"Who is acting. It is recorded as given."`
	Seconds int    `json:"seconds,omitzero" jsonschema:"How long the block lasts. The default is until it is lifted."`
}

// LiftBlocksRequest lifts blocks.
type LiftBlocksRequest struct {
	ID string `json:"id,omitzero"`
	record.Target
	Signature
}

// SyncRequest is what a guard sends each time it polls for blocks.
type SyncRequest struct {
	blocking.Guard
	blocking.Coverage
	Enforcing []string `json:"enforcing,omitzero" jsonschema:"The ids of the blocks that it has applied."`
	Leaving   bool     `json:"leaving,omitzero" jsonschema:"True when it shuts down, so that it is not waited for."`
}
