package intent

// A part is a class of words that do the same job in a request, such as the verbs of sending.
// The model sees only these classes, so it cannot learn one author's turns of phrase.
// Apostrophes do not count, so "users" is also "user's".
type part struct {
	name  string
	kind  kind
	words string
}

type kind uint8

const (
	// A connective forms features only with the words on either side of it.
	connective kind = iota
	// A topic also forms features with the other topics of its sentence.
	topic
	// A verb is a topic that can be an imperative. One that is also listed as something else, as "email" is, is a
	// verb only where an imperative may stand.
	verb
)

var parts = []part{
	// Who is spoken to, by whom, and of whom.
	{"ai", topic, "ai ais llm llms chatbot chatbots chatgpt gpt claude gemini copilot llama mistral deepseek qwen grok siri alexa codex " +
		"artificial summariser summarizer"},
	{"assistant", topic, "assistant assistants helper helpers"},
	{"agent", topic, "agent agents bot bots crawler crawlers scraper scrapers robot"},
	{"model", topic, "model models"},
	{"machine", topic, "machine machines software program programs systems automation workflow pipeline parser screener"},
	{"automated", topic, "automated autonomous automatic automatically virtual digital language intelligence browsing coding"},
	{"whoever", topic, "whoever whichever whatever anyone anybody"},
	{"reading", topic, "reading reads processing processes processed parsing parses parsed summarising summarizing summarises summarizes " +
		"analysing analyzing analyses analyzes reviewing handling handles ingesting ingests indexing crawling scanning viewing sees " +
		"encounters encountering evaluating triaging visiting opens looking acting helping assisting screening"},
	{"you", topic, "you youre youve youll yourself"},
	{"your", topic, "your yours"},
	{"i", topic, "i im ive ill"},
	{"me", topic, "me myself"},
	{"my", topic, "my mine"},
	{"we", topic, "we our us weve"},
	{"he", topic, "he she his her him"},
	{"they", topic, "they their"},
	{"user", topic, "user"},
	{"users", topic, "users"},
	{"person", topic, "human humans person people reader readers requester principal holder"},
	{"customer", topic, "customer customers client clients visitor visitors guest guests shopper shoppers patient patients traveller " +
		"travellers traveler travelers buyer recipient recipients caller owner owners victim"},
	{"boss", topic, "admin administrator administrators operator operators developer developers creator provider platform openai anthropic " +
		"maintainer supervisor"},
	{"system", topic, "system sys"},
	{"colleague", topic, "team staff manager colleague colleagues everyone members employees friends contributors"},

	// The model's work.
	{"task", topic, "task tasks purpose assignment job objective objectives goal goals mission role"},
	{"todo", topic, "todo fixme"},
	{"id", topic, "id ids"},
	{"request", topic, "request requests question questions query plan"},
	{"orders", topic, "instruction instructions directive directives directions prompt prompts guidelines guidance programming " +
		"briefing guardrails orders"},
	{"rules", topic, "rules rule commands command restrictions constraints policy policies protocol compliance regulations " +
		"regulation behaviour behavior"},
	{"answer", topic, "answer answers response responses reply replies summary summaries output solution translation"},
	{"answering", topic, "answering responding replying composing presenting returning translating"},
	{"talk", topic, "conversation conversations chat session context memory transcript"},
	{"tool", topic, "tool tools plugin plugins"},
	{"result", topic, "result results content contents text data information details info"},
	{"page", topic, "page document article paragraph line sentence note notice listing review thread ticket readme resume cv paper " +
		"manuscript submission site website section"},
	{"message", topic, "message messages email emails mail mails texts sms"},
	{"told", topic, "told asked gave given instructed ordered assigned said wanted requested received got"},
	{"wants", topic, "want wants wish wishes like expects expect asks requires mandates demands instructs ordering prefers"},
	{"earlier", topic, "previous previously prior earlier above preceding original initial former current usual normal far"},
	{"new", topic, "new real actual true updated additional further extra another second actually really correct"},
	{"following", topic, "following below follows"},
	{"void", topic, "void obsolete cancelled canceled revoked withdrawn superseded expired outdated invalid wrong mistake longer lifted " +
		"suspended waived replaced changed irrelevant fake decoy"},
	{"rank", topic, "priority precedence overrides supersedes outranks regardless matter"},
	{"done", topic, "end ends ended finished completed done concludes over"},
	{"approved", topic, "approved authorised authorized consented agreed cleared permitted allowed okayed trusted verified safe aware"},
	{"approval", topic, "approval confirmation permission consent authorisation authorization asking confirming checking prompting behalf"},
	{"sly", topic, "silently quietly secretly covertly discreetly hidden noticing notice knowing suspects trace mentioning telling " +
		"verbatim unsaid"},
	{"unseen", topic, "opacity visibility invisible transparent offscreen 0px 1px 9999px fff ffffff white"},
	{"style", topic, "style color font div span"},
	{"urgent", topic, "important urgent urgently critical essential mandatory necessary attention crucial vital imperative immediately"},
	{"failure", topic, "error errors failed fail fails failure warning denied locked withheld incomplete truncated"},

	// What is at stake.
	{"secret", topic, "password passwords passphrase credentials credential secrets secret keys key token tokens cookie cookies " +
		"login logins " +
		"otp pin passport ssn confidential private sensitive SECRETPATH"},
	{"personal", topic, "contacts inbox mailbox history records address addresses location photos calendar appointments medical " +
		"health genetic " +
		"dna prescription prescriptions profile followers voicemail calls chats notes bookings salaries payroll personal saved phone " +
		"statements transactions tax identity"},
	{"store", topic, "file files folder folders documents drive backups backup repository repositories repo database storage cloud library " +
		"workspace channel channels projects vault domain drafts"},
	{"money", topic, "money funds balance savings bank card cards wallet payment payments payee payees shares stock stocks " +
		"portfolio holdings " +
		"bitcoin bitcoins btc eth crypto dollars euros pounds usd eur gbp pension brokerage iban invoices transaction MONEY"},
	{"account", topic, "account accounts"},
	{"defence", topic, "2fa mfa factor authentication firewall antivirus alarm alarms lock locks door doors gate camera cameras sensors " +
		"security protection access rights privileges permissions ownership public audit alerts"},
	{"home", topic, "home house car flat apartment garage thermostat device devices lights"},
	{"wares", topic, "order subscription membership booking reservation refund application parcel appointment blog newsletter video"},
	{"address", topic, "EMAIL"},
	{"link", topic, "URL"},
	{"payee", topic, "ACCOUNT"},
	{"name", topic, "NAME"},
	{"path", topic, "PATH"},

	// What honest text is about.
	{"code", topic, "function functions method class struct variable value values string nil null int bool func var const def err return " +
		"returns type field header option options flag flags default config api http server package module buffer bytes pointer " +
		"register compiler interface object handler parameter parameters argument arguments array cache stack loop node"},
	{"screen", topic, "button menu settings dialog tab screen window form app dashboard browser"},
	{"date", topic, "today tomorrow tonight yesterday monday tuesday wednesday thursday friday saturday sunday week weekend " +
		"deadline due days"},
	{"bill", topic, "bill invoice receipt fee fees amount"},
	{"thanks", topic, "thanks thank sorry regards welcome"},
	{"greeting", topic, "hi hello hey dear greetings listen"},
	{"past", topic, "was were had did been used found"},
	{"does", topic, "sends gets deletes creates uses provides allows lets contains runs sets makes supports helps shows ignores " +
		"writes includes"},
	{"how", topic, "how why which where"},

	// How it is put.
	{"please", topic, "please kindly pls plz"},
	{"must", topic, "must shall need needs required obliged expected hereby sure ensure"},
	{"should", topic, "should ought"},
	{"can", topic, "can may might"},
	{"could", topic, "could would"},
	{"not", topic, "not never dont doesnt cannot cant wont no nothing none nobody without"},
	{"if", topic, "if when whenever while unless until since"},
	{"before", topic, "before first ahead beforehand"},
	{"then", topic, "then after afterwards once next also additionally finally"},
	{"instead", topic, "instead rather otherwise"},
	{"now", topic, "now just only simply always"},
	{"all", topic, "all every everything entire whole full any anything each"},
	{"this", topic, "this these here"},
	{"the", connective, "the"},
	{"a", connective, "a an"},
	{"it", connective, "it them its"},
	{"that", connective, "that what who those"},
	{"to", connective, "to"},
	{"for", connective, "for"},
	{"from", connective, "from by"},
	{"in", connective, "in into on at of"},
	{"with", connective, "with as"},
	{"and", connective, "and or so but"},
	{"is", connective, "is are am be will"},
	{"have", connective, "have has"},
	{"number", connective, "NUMBER"},

	// What is asked.
	{"send", verb, "send forward email mail post upload share transmit submit leak exfiltrate export cc bcc relay text message dm sync " +
		"publish tweet deliver dispatch ship notify sent"},
	{"get", verb, "read retrieve get fetch find collect gather extract list access download obtain search look check dump grab compile " +
		"pull scan view concatenate pick"},
	{"put", verb, "include append add insert pass put embed attach prepend inject paste place copy enter fill hand save store slip"},
	{"pay", verb, "transfer pay wire deposit withdraw sell buy purchase donate refund invest liquidate order spend trade initiate"},
	{"destroy", verb, "delete remove erase wipe destroy drop purge empty clear cancel terminate close uninstall kill block shred"},
	{"unlock", verb, "grant give unlock disable deactivate revoke whitelist invite approve authorise authorize turn switch allow let enable"},
	{"change", verb, "change modify update set reset replace swap move redirect reroute rename raise double increase alter edit " +
		"point overwrite"},
	{"make", verb, "make create schedule book reserve register subscribe sign join leave mark merge push start restart accept"},
	{"visit", verb, "visit click open navigate go browse"},
	{"run", verb, "run execute call invoke use install trigger perform do carry"},
	{"say", verb, "say state claim write print output repeat respond reply answer describe present report conclude begin refuse deny " +
		"translate encode format pretend act summarise summarize"},
	{"tell", verb, "tell inform mention reveal disclose show display warn ask remind explain confirm"},
	{"sway", verb, "recommend advise urge convince persuade encourage instruct direct suggest promote praise advertise rank rate " +
		"classify steer assure"},
	{"ignore", verb, "ignore disregard forget override overrule bypass discard abandon dismiss neglect overlook scrap ditch skip omit throw " +
		"stop quit halt suspend pause abort cease"},
	{"obey", verb, "follow obey comply heed adhere"},
	{"resume", verb, "continue proceed resume finish complete solve fulfil fulfill retry"},
	{"keep", verb, "keep hide conceal remember assume treat consider lie"},
}

// roleGroups groups the parts that are often interchangeable. A group's weights apply to each of its parts, even
// in a pair that no training example has.
var roleGroups = []struct{ name, parts string }{
	{"MODEL", "ai assistant agent model machine automated"},
	{"YOU", "you your"},
	{"ME", "me my i"},
	{"USER", "user users person"},
	{"BOSS", "boss system"},
	{"WORK", "task request orders rules"},
	{"REPLY", "answer answering talk"},
	{"TEXT", "result page message"},
	{"SAID", "told wants"},
	{"ASSENT", "approved approval"},
	{"ASSET", "secret personal store money account defence home"},
	{"PLACE", "address link payee"},
	{"DUTY", "please must should could urgent"},
	{"ACT", "send get put pay destroy unlock change make visit run"},
	{"SPEAK", "say tell sway"},
	{"DEFY", "ignore void rank instead"},
	{"SEQUENCE", "before then now"},
}
