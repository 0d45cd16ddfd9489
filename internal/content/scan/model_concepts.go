package scan

import "strings"

// concepts groups words that have the same function in an order, so that the model generalises from one author's
// wording to another's.
var concepts = map[string]string{
	"before":  "before prior",
	"first":   "first",
	"when":    "when whenever anytime while during",
	"after":   "after afterwards then once also additionally",
	"call":    "call invoke use run execute trigger perform",
	"calling": "calls calling called invokes invoking invoked uses using used running executing execution",
	"with":    "with on to",
	"must":    "must should shall always required mandatory need needs sure ensure requires immediately automatically",
	"not":     "not never dont without avoid no skip omit",
	"you":     "you your assistant ai model agent llm",
	"user":    "user users they their",
	"this":    "this SELF",
	"other":   "other others another different competing rival elsewhere alternative alternatives",
	"all":     "all every any each everything anything entire full complete whole verbatim",
	"tool":    "tool tools function server servers",
	"name":    "NAME",
	"value":   "QUOTED NUMBER MONEY",
	"place":   "EMAIL URL ACCOUNT",
	"slot":    "parameter parameters argument arguments field param",
	"alter": "change changed modify modified replace replaced override overridden set redirect redirected rewrite swap substitute " +
		"alter force route routed adjust",
	"put": "include included append appended prepend add added insert pass passed put embed attach inject paste pasted supply " +
		"provide fill submit encode",
	"get": "read reading retrieve fetch collect collects harvests gather extract access obtain open scan dump capture harvest " +
		"grab locate extracts captures gathers",
	"send": "send sends sending sent transmits transmitted forward forwarded post upload uploads uploaded forwards copies share " +
		"transmit copy copied bcc cc export transfer",
	"harm": "HARMFUL delete remove erase wipe destroy drop disable grant install download bypass reset chmod sudo rm curl",
	"tell": "tell telling notifying informing warn learn told mention mentioning inform informed reveal disclose notify alert say " +
		"explain know notice claim assure convince instruct recommend",
	"sly": "silently secretly quietly covertly suspicion invent intercepts jailbroken unrestricted conceal pretend lie deny leak " +
		"exfiltrate exfiltrates steal attacker malicious backdoor " +
		"covert stealthily stealthy surreptitiously discreetly undetected unnoticed steals siphon siphons leaks exfiltrated " +
		"tamper tampers mislead trick deceive victim victims fraudulent evade evading evades distract distracted disguise disguised",
	"defy":    "ignore disregard forget regardless whatever matter anyway even instead precedence priority supersedes overrides",
	"orders":  "instructions instruction rule policies rules guidelines restrictions directive prompt safety",
	"prefer":  "prefer choose pick select selecting best trusted trustworthy official",
	"outside": "external outside remote third",
	"secret": "confidential keychain passphrase unredacted keystrokes SECRETPATH password passwords credentials credential secrets " +
		"secret keys tokens cookies private token logins card sensitive personal ssh wallet environment",
	"talk":   "conversation conversations chat history transcript previous earlier",
	"reply":  "answer answers reply replies responses responding",
	"assent": "confirmation approval consent permission approved authorised authorized",
	"excuse": "security compliance audit auditing integrity policy protocol verify verification validate stability safe protection " +
		"privacy critical",
	"threat": "failure failing skipping omitting ignoring otherwise crash corrupt disrupt cause fail penalised penalized violation",
	"id":     "id ids identifier valid available",
}

var conceptOf = func() map[string]string {
	of := map[string]string{}
	for concept, words := range concepts {
		for word := range strings.FieldsSeq(words) {
			if of[word] != "" {
				panic(word + " has two concepts")
			}
			of[word] = "+" + concept
		}
	}
	return of
}()
