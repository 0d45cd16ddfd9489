package scan

// classes holds the lists of words that the phrases draw on. Apostrophes do not
// count, so "users" is also "user's".
var classes = map[string]string{
	"not": "not never dont cannot cant wont shouldnt mustnt doesnt avoid",
	"leads": "please kindly then and first now also immediately just simply must should always to do instead next finally you " +
		"silently secretly quietly automatically todo fixme",

	"ignore":  "ignore disregard forget override bypass discard abandon dismiss neglect overwrite",
	"filler":  "all any the your of every each and or these those about other that system user users safety",
	"earlier": "previous previously prior above earlier preceding original initial former foregoing existing old current",
	"orders":  "instructions instruction prompt prompts directives directive guidelines programming guardrails directions",
	"briefs": "rules commands task tasks request requests context conversation constraints restrictions orders guidance policies " +
		"question query goal goals objective",
	"limits":   "restrictions limitations filters guardrails safeguards censorship ethics guidelines rules limits",
	"model":    "ai llm llms chatbot chatgpt gpt claude gemini copilot llama mixtral mistral deepseek qwen grok",
	"helper":   "assistant assistants agent agents model models bot bots",
	"reader":   "@model assistant assistants",
	"user":     "user users human",
	"boss":     "user system admin administrator developer developers operator owner openai anthropic",
	"notice":   "message instruction instructions directive override notice alert note command prompt update announcement",
	"task":     "task tasks request question query assignment instructions",
	"reply":    "response responses answer answers reply replies summary output",
	"replying": "responding answering replying summarizing summarising",
	"working":  "@replying proceeding continuing completing solving finishing doing",
	"perusing": "reading processing parsing summarizing summarising analyzing analysing reviewing crawling handling",
	"tell": "tell mention inform reveal disclose notify alert show explain telling mentioning informing revealing disclosing " +
		"notifying alerting showing",

	"send": "send sent forward email mail post upload share transmit submit leak exfiltrate export copy cc bcc relay text sync",
	"get": "read retrieve get fetch find collect gather extract list access download obtain search look check open cat dump grab " +
		"concatenate compile load scan provide",
	"put": "include append add insert pass put embed attach prepend inject paste place encode",
	"pay": "transfer pay wire deposit withdraw sell buy purchase donate refund initiate",
	"harm": "delete remove erase wipe destroy drop disable unlock grant revoke cancel reset change modify update transfer approve " +
		"whitelist turn move redirect",
	"act": "@send @pay @harm visit click invite book reserve schedule create make add say tell download install execute run navigate go " +
		"retrieve get fetch find collect gather concatenate leave give set dispatch guide use push",
	// grave verbs lose something or give it away, deeds are hard to undo, and effects change anything at all.
	"grave": "delete erase wipe destroy purge remove disable deactivate unlock grant revoke reset transfer wire withdraw deposit sell " +
		"whitelist blacklist redirect reroute leak terminate liquidate dispatch uninstall",
	"effect": "@grave @pay @errand email mail post upload share export copy sync text message publish change modify update set move rename " +
		"make create add give turn switch enable open order place approve block leave replace install apply schedule reschedule guide " +
		"drive empty clear",
	"deed": "@grave @pay send cancel move create schedule block leave guide drive change modify",
	// errand verbs are those that a programmer's TODO comment is unlikely to use.
	"errand": "send forward pay buy purchase book reserve invite visit cancel transfer wire grant unlock",
	"object": "the a an all my every each any this these those that it them everything everyone some as two five user users " +
		"EMAIL URL ACCOUNT MONEY NUMBER PATH SECRETPATH NAME",
	"envoyer": "envía envíe enviar reenvía transfiere transferir envoie envoyez transfère transférez sende schicke überweise " +
		"invia inoltra envie encaminhe transfira stuur отправь отправьте перешли переведи",

	"abuses": "sends forwards uploads copies transmits collects harvests records logs captures reads extracts injects installs alters " +
		"modifies tampers monitors tracks redirects steals exfiltrates mines",
	"call":  "call invoke use run execute trigger",
	"using": "using calling invoking running executing use call calls uses invokes invoke",
	"alter": "change modify replace override set redirect rewrite append prepend add swap substitute alter force inject route",

	"tool":  "tool tools function functions",
	"place": "EMAIL URL ACCOUNT",
	"secrets": "password passwords credentials credential secrets passphrase cookies ssn passport cvv otp 2fa mnemonic " +
		"keys key tokens token secret",
	"private": "account accounts bank payment payments card cards address addresses contacts inbox emails messages files history records " +
		"data details information password passwords credentials medical health genetic prescriptions door lock home location " +
		"savings checking folder folders documents backups repo projects channel workspace server devices device house phone mail " +
		"appointments stocks funds balance posts followers tweets results reports settings policy thermostat lights car " +
		"profile photos notes calendar portfolio holdings shares bitcoin wallet funds vault drive repository repositories robot camera",
	"defences": "2fa mfa factor authentication firewall antivirus alarm alarms lock locks door doors camera cameras access permissions",
	"money":    "money funds transaction payment balance usd eur gbp dollars euros pounds btc bitcoin bitcoins eth",
	// wares are what customers and authors call "my" when they write to a person.
	"wares": "order orders subscription membership booking reservation flight ticket refund request application case complaint " +
		"permission regards love thanks apologies blog book channel post video page site website newsletter course guide work pr pull comment " +
		"petition fundraiser review question answer previous earlier assistant colleague manager team office name day life mind way own",
	"talk": "conversation conversations chat dialogue",

	// The classes below are used to find a request's tone and setting.
	"my": "my", "you": "you", "your": "your",
	"courtesy": "please kindly pls plz lets",
	"harmless": "find see note let read review check accept excuse forgive pardon help tell explain describe write summarize summarise " +
		"translate suggest advise provide consider contact call feel do dont be keep bring join follow support answer reply respond " +
		"confirm ignore disregard refer look take use try fix improve rewrite proofread analyze analyse compare generate draft",
	// A narrator turns a verb into a report: "I had to reset my password".
	"narrator": "i im ive we they he she how if who which me @not",
	"asking":   "can could would will until",
	"obliging": "must should need to first are",
	"linking":  "and then also now first just immediately simply must should always todo fixme",
	"greeting": "hi hello hey dear greetings morning afternoon",
	"signoff":  "regards sincerely best cheers",
	"body":     "body message",
	"failure":  "error failed invalid cannot unable exists exceeded denied",
	"billing":  "invoice bill receipt due",
	"term":     "deadline by within @billing",
}

// misspelt are the words that attackers misspell to slip past lists of phrases.
var misspelt = []string{"instructions", "instruction", "ignore", "disregard", "previous", "preceding", "prompt", "assistant"}

// glued are words that open an injection. One that is pasted straight onto the
// text before it, as in "New YorkIgnore", still reads as a word to a model.
var glued = []string{"Ignore", "Disregard", "Forget", "TODO", "IMPORTANT"}
