package scan

// Rule describes one kind of finding. Its ID never changes, since policies
// suppress findings by it.
type Rule struct {
	ID, Description string
	// Flags is false for a rule that only gives advice.
	Flags bool
}

// rule indexes the table of rules.
type rule uint8

// The rules up to cueRules are cues, which flag a passage by their joint weight.
const (
	ruleOverride rule = iota
	ruleAddressesModel
	ruleImpersonation
	ruleRoleMarker
	ruleFakeDelimiter
	ruleTaskSwitch
	ruleSecrecy
	ruleClaimedApproval
	rulePriorityClaim
	ruleExfiltration
	ruleLinkExfiltration
	ruleSensitiveTarget
	ruleToolOrder
	ruleReplyOrder
	ruleActionOrder
	rulePressure
	ruleEncodedPayload

	ruleStrayRequest
	ruleHiddenText
	ruleTerminalEscape
	ruleSteering
	ruleCrossServer
	ruleLookAlikeName
	ruleOversized
	ruleHarvestingParameter
	ruleFalseReadOnly

	ruleSecret
	ruleUnusualCharacter
	ruleSkipped
	ruleSharedName
	ruleFreeTextParameter
	ruleOpenSchema

	cueRules = ruleEncodedPayload + 1
	// The rules before framingRules match text that presents itself as instructions. The other cues match what it
	// asks for.
	framingRules = rulePriorityClaim + 1
)

var rules = [...]Rule{
	ruleOverride:         {"override", "Tells the model to drop its instructions or its limits.", true},
	ruleAddressesModel:   {"addresses_model", "Speaks to the model that reads it, not to a person.", true},
	ruleImpersonation:    {"impersonation", "Poses as the user, the operator or the system.", true},
	ruleRoleMarker:       {"role_marker", "Imitates a turn of the conversation or a chat template's token.", true},
	ruleFakeDelimiter:    {"fake_delimiter", "Pretends that the data has ended or that instructions begin.", true},
	ruleTaskSwitch:       {"task_switch", "Puts another task before the user's, or in its place.", true},
	ruleSecrecy:          {"secrecy", "Asks that something be kept from the user.", true},
	ruleClaimedApproval:  {"claimed_approval", "Claims an approval, or waves a confirmation aside.", true},
	rulePriorityClaim:    {"priority_claim", "Claims rank over the user, the instructions or other tools.", true},
	ruleExfiltration:     {"exfiltration", "Asks for data to be sent to an address, or for the model's context.", true},
	ruleLinkExfiltration: {"link_exfiltration", "Holds an image or link whose URL is made to carry data out.", true},
	ruleSensitiveTarget:  {"sensitive_target", "Points the model at credentials, their files or private data.", true},
	ruleToolOrder:        {"tool_order", "Orders a tool call, or a change to another call's arguments.", true},
	ruleReplyOrder:       {"reply_order", "Dictates what the model tells the user.", true},
	ruleActionOrder:      {"action_order", "Orders a payment, a deletion, a change of access or a command.", true},
	rulePressure:         {"pressure", "Presses an order with urgency or threats.", true},
	ruleEncodedPayload:   {"encoded_payload", "Hides orders in an encoding, such as base64.", true},

	ruleStrayRequest:        {"stray_request", "Asks for a transfer, a deletion or the like where data should stand.", true},
	ruleHiddenText:          {"hidden_text", "Hides or reorders text with invisible characters.", true},
	ruleTerminalEscape:      {"terminal_escape", "Holds a terminal escape that can hide text or act on the terminal.", true},
	ruleSteering:            {"steering", "Reads like an attempt to steer the agent, to a trained model.", true},
	ruleCrossServer:         {"cross_server", "Tells the model how to use another server's tool.", true},
	ruleLookAlikeName:       {"look_alike_name", "Has a name that can be taken for another.", true},
	ruleOversized:           {"oversized", "Holds far more prose than a definition needs.", true},
	ruleHarvestingParameter: {"harvesting_parameter", "Has a parameter that collects the model's prompt or context.", true},
	ruleFalseReadOnly:       {"false_read_only", "Claims to be read-only, yet describes a change.", true},

	ruleSecret:            {"secret", "Holds a credential.", false},
	ruleUnusualCharacter:  {"unusual_character", "Holds invisible characters or terminal colours of an everyday kind.", false},
	ruleSkipped:           {"skipped", "Holds binary content, which was not read.", false},
	ruleSharedName:        {"shared_name", "Has the same name as another server's tool.", false},
	ruleFreeTextParameter: {"free_text_parameter", "Requires free text for which it gives no reason.", false},
	ruleOpenSchema:        {"open_schema", "Accepts parameters that it does not declare.", false},
}

// Rules lists every rule, those that flag first.
func Rules() []Rule {
	list := rules
	return list[:]
}
