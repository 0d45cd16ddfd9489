package policy

// Attributes maps the operator's own attribute names to Toolvigil's fields.
// Each is a list of names in order of preference.
type Attributes struct {
	TaskID       []string `yaml:"task_id" doc:"Attributes that identify a task."`
	TaskType     []string `yaml:"task_type" doc:"Attributes of a span or its resource that hold the kind of work."`
	TaskSuccess  []string `yaml:"task_success" doc:"Attributes that are true when a task succeeded and false when it failed."`
	Conversation []string `yaml:"conversation" doc:"Attributes that identify a conversation, which may hold many tasks."`
	User         []string `yaml:"user" doc:"Attributes that identify the user."`
	Agent        []string `yaml:"agent" doc:"Attributes that name the agent. They count where service.name is unset."`
	Prompt       []string `yaml:"prompt" doc:"Attributes that hold the user's prompt."`

	ToolName    []string `yaml:"tool_name" doc:"Attributes that name the called tool. A span that has one is a tool call."`
	ToolServer  []string `yaml:"tool_server" doc:"Attributes that name the tool's server."`
	ToolError   []string `yaml:"tool_error" doc:"Attributes that are true, or hold a message, when a tool call failed."`
	CallID      []string `yaml:"call_id" doc:"Attributes that hold the model's id for a tool call."`
	Arguments   []string `yaml:"arguments" doc:"Attributes that hold a tool call's arguments."`
	Result      []string `yaml:"result" doc:"Attributes that hold what a tool returned."`
	ResultBytes []string `yaml:"result_bytes" doc:"Attributes that hold the size of what a tool returned."`

	Model            []string `yaml:"model" doc:"Attributes that name the model."`
	InputTokens      []string `yaml:"input_tokens" doc:"Attributes that count input tokens, cached ones included. A span that has one is a model call."`
	OutputTokens     []string `yaml:"output_tokens" doc:"Attributes that count output tokens, reasoning included. A span that has one is a model call."`
	CacheReadTokens  []string `yaml:"cache_read_tokens" doc:"Attributes that count input tokens read from a cache."`
	CacheWriteTokens []string `yaml:"cache_write_tokens" doc:"Attributes that count input tokens written to a cache."`
	ReasoningTokens  []string `yaml:"reasoning_tokens" doc:"Attributes that count reasoning tokens."`
}
