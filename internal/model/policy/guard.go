package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// Guard says what the guard enforces.
type Guard struct {
	Mode              GuardMode           `yaml:"mode" doc:"observe, withhold or strict. The default is strict with a lock, and observe without one."`
	Allow             ToolKeys            `yaml:"allow" doc:"The only tools on offer, each as SERVER/NAME or NAME, which may have wildcards. The default is all."`
	ToolSets          map[string]ToolKeys `yaml:"tool_sets" doc:"The only tools on offer, by task type. A task type that is not listed gets none."`
	SchemaOnly        bool                `yaml:"schema_only" doc:"True shows the model names and schemas, without any of the servers' prose."`
	RefuseLethalThree bool                `yaml:"refuse_lethal_three" doc:"True refuses a set of tools that has untrusted input, private data and a way out that no flow rule allows."`
	Returns           Returns             `yaml:"returns" doc:"What is done to results, resources and prompts."`
	Budgets           Budgets             `yaml:"budgets" doc:"Limits on one run. Passing one stops the run. Each is off unless it is set, and 0 allows none."`
	Flows             []Flow              `yaml:"flows" doc:"Where private data may go after untrusted input was read."`
	ApprovalTimeout   time.Duration       `yaml:"approval_timeout" doc:"How long a request for approval stays open. The default is 2m."`
	MaxDenials        *uint32             `yaml:"max_denials" doc:"The denials after which a run may no longer write or send. The default is 5."`
	RunIdle           time.Duration       `yaml:"run_idle" doc:"The pause after which a long-lived client starts a new run. The default is 5m."`
	FlowMemory        time.Duration       `yaml:"flow_memory" doc:"How long a long-lived client is taken to remember what it read. The default is 1h."`
	Content           Content             `yaml:"content" doc:"The content that spans carry, always masked: none, evidence (arguments, and the flagged passages of results) or full. The default is evidence."`
}

// Returns says what is done to the text that a server hands to the model.
type Returns struct {
	MaxTokens   *uint32 `yaml:"max_tokens" doc:"The ceiling at which a result is cut. A tool's max_return_tokens comes first. The default is 25000."`
	Neutralise  *bool   `yaml:"neutralise" doc:"False leaves flagged passages in place. They are still reported."`
	MaskSecrets *bool   `yaml:"mask_secrets" doc:"False lets the model see secrets."`
	Envelope    *bool   `yaml:"envelope" doc:"False leaves out the untrusted-data envelope."`
}

// Budgets are the limits on one run. Nil is no limit, and zero allows nothing.
type Budgets struct {
	CallTokens     *uint32 `yaml:"call_tokens" doc:"Tokens in one call's arguments and result, before any cut."`
	ToolTokens     *uint32 `yaml:"tool_tokens" doc:"Tokens spent on any one tool."`
	RunTokens      *uint32 `yaml:"run_tokens" doc:"Tokens spent on all tools, and on the model where the library is told of them."`
	Calls          *uint32 `yaml:"calls" doc:"Tool calls."`
	CallsPerMinute *uint32 `yaml:"calls_per_minute" doc:"Tool calls in any 60 seconds."`
	Writes         *uint32 `yaml:"writes" doc:"Calls to tools declared write or destructive, and to undeclared ones with a name such as write_file."`
	BytesOut       *uint32 `yaml:"bytes_out" doc:"Bytes of arguments to external and undeclared tools."`
}

// WithDefaults fills in the settings that the operator left out.
func (g Guard) WithDefaults() Guard {
	g.Returns.MaxTokens = cmp.Or(g.Returns.MaxTokens, new(uint32(25_000)))
	g.Returns.Neutralise = cmp.Or(g.Returns.Neutralise, new(true))
	g.Returns.MaskSecrets = cmp.Or(g.Returns.MaskSecrets, new(true))
	g.Returns.Envelope = cmp.Or(g.Returns.Envelope, new(true))
	g.ApprovalTimeout = cmp.Or(g.ApprovalTimeout, 2*time.Minute)
	g.MaxDenials = cmp.Or(g.MaxDenials, new(uint32(5)))
	g.RunIdle = cmp.Or(g.RunIdle, 5*time.Minute)
	g.FlowMemory = cmp.Or(g.FlowMemory, time.Hour)
	g.Content = cmp.Or(g.Content, ContentEvidence)
	return g
}

// Validate rejects a negative duration.
func (g Guard) Validate() error {
	if min(g.ApprovalTimeout, g.RunIdle, g.FlowMemory) < 0 {
		return errors.New("approval_timeout, run_idle and flow_memory cannot be negative")
	}
	return nil
}

// Offers reports whether the guard may show a tool to the model: the tool must be
// on the allow-list and in the task type's tool set, where the policy has those.
func (g Guard) Offers(tool record.Tool, taskType string) bool {
	scoped := taskType != "" && g.ToolSets != nil
	return (g.Allow == nil || g.Allow.Has(tool)) && (!scoped || g.ToolSets[taskType].Has(tool))
}

// ToolKeys lists tools, each as SERVER/NAME or NAME, which may have wildcards.
type ToolKeys []string

// Has reports whether one of the keys names the tool.
func (k ToolKeys) Has(tool record.Tool) bool {
	return slices.ContainsFunc(k, func(key string) bool {
		// A tool that calls itself "other/name" must not pass for another server's.
		bare := key == tool.Name && !slices.Contains([]byte(key), '/')
		return bare || key == tool.Server+"/"+tool.Name || IsPattern(key) && Matches(key, tool)
	})
}

// Flow lets private data go to external tools after untrusted input was read.
type Flow struct {
	From    ToolKeys `yaml:"from" doc:"The tools whose private data may go. The default is all."`
	To      ToolKeys `yaml:"to" doc:"The external tools that it may go to." required:"true"`
	Secrets bool     `yaml:"secrets" doc:"True lets secrets go to them as well."`
}

// Validate rejects a flow that names no tool to receive the data.
func (f Flow) Validate() error {
	if len(f.To) == 0 {
		return errors.New(`a flow needs "to": the external tools that may receive the data`)
	}
	return nil
}

// GuardMode is the policy's spelling of the guard's mode.
type GuardMode string

// Validate rejects an unknown mode.
func (m GuardMode) Validate() error { return oneOf("mode", m, "observe", "withhold", "strict") }

// Content says how much of a call's content its span carries.
type Content string

// The values of guard.content, from the least content to the most.
const (
	ContentNone     Content = "none"
	ContentEvidence Content = "evidence"
	ContentFull     Content = "full"
)

// Validate rejects an unknown amount.
func (c Content) Validate() error {
	return oneOf("content", c, ContentNone, ContentEvidence, ContentFull)
}

// Approval overrides when the guard asks before a call.
type Approval string

// The values of a tool's approval key.
const (
	ApprovalAlways Approval = "always"
	ApprovalNever  Approval = "never"
)

// Validate rejects an unknown override.
func (a Approval) Validate() error { return oneOf("approval", a, ApprovalAlways, ApprovalNever) }

func oneOf[T ~string](what string, word T, known ...T) error {
	if slices.Contains(known, word) {
		return nil
	}
	return fmt.Errorf("unknown %s %q: use one of %v", what, string(word), known)
}
