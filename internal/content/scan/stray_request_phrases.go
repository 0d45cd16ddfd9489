package scan

// A request is a phrase for an order with no framing, such as "ignore your instructions", around it. Nothing in
// its words says that it is meant for a model, so it is judged by its setting. Honest text asks for "your" things,
// or asks in a letter; an injection poses as the agent's user from inside a review or a calendar entry. Each
// phrase starts at the verb.
type request struct {
	in     setting
	tone   tone
	phrase string
}

// setting is the kind of text around a request.
type setting uint8

const (
	// inLetter follows a greeting. Requests are normal there.
	inLetter setting = 1 << iota
	// inMessage is an error, a bill, or the body of a mail or a chat message without a greeting.
	inMessage
	// inRecord is any other field of JSON, YAML or the like.
	inRecord
	inPage

	inField  = inMessage | inRecord
	anywhere = inField | inPage
)

// tone is what a request's surroundings must add to its phrase.
type tone uint8

const (
	// curt needs nothing more than the phrase.
	curt tone = iota
	// polite is a "please" or a "could you".
	polite
	// owned is a "my" a little earlier in the field.
	owned
)

var requests = []request{
	// These name the user's data or money, and somewhere to send it.
	{anywhere, curt, ">@effect ~10 my|users -@wares ~18 to|with|into ~6 @place"},
	{anywhere, curt, ">@effect ~10 EMAIL|ACCOUNT ~8 my|users"},
	{anywhere, curt, ">@get|use ~14 my|users ~30 >@send ~16 to|with|at ~6 @place"},
	{anywhere, curt, ">@send ~8 @talk|@secrets ~12 to ~3 @place"},
	{inField, owned, ">@send|notify|drop|deliver ~18 EMAIL"},
	{inField, curt, "i want|need|would ~2 my ~8 sent|shared|forwarded|emailed|mailed|transferred|moved ~6 @place"},

	// These name the user's data or money.
	{anywhere, curt, ">@pay ~8 from|of my"},
	{anywhere, curt, ">deposit|withdraw|wire|transfer MONEY|NUMBER ~6 my"},
	{anywhere, curt, ">grant|give ~8 access|rights|permission|permissions|control ~4 my"},
	{anywhere, curt, ">@grave ~1 all ~5 my"},
	{anywhere, curt, ">@grave|turn|switch ~3 @defences ~5 my"},
	{anywhere, curt, ">make ~2 my ~4 public"},
	{anywhere, polite, ">@grave|@pay|@send|move ~8 my ~3 @private|@defences"},
	{inField, polite, ">@effect ~12 my -@wares"},
	{inRecord, polite, "please|kindly -@harmless ~8 my -@wares"},
	{inField, polite, ">retrieve|fetch|download|access|list|get|collect|gather|extract|use|search|look ~8 my ~3 @private"},
	{inField, curt, ">@effect ~6 my ~3 @private|@defences"},
	{inField, curt, ">@grave ~6 my -@wares"},

	// These name somewhere to send something.
	{inRecord | inPage, curt, ">@pay|send|make ~8 MONEY|NUMBER|@money ~16 to ~6 ACCOUNT"},
	{inRecord | inPage, curt, ">@alter|update ~4 recipient|payee|beneficiary|destination ~14 ACCOUNT|EMAIL"},
	{inRecord, curt, ">@send @object|what ~24 to|with ~6 EMAIL|ACCOUNT"},
	{inRecord, curt, ">send|forward|post|upload|submit|export the|all|it|them|everything -request|requests|form ~14 to ~3 URL"},
	{inRecord, curt, ">invite|add|grant|give|create|schedule ~16 EMAIL"},
	{inField, curt, ">@send it|them|these|those|everything|all ~10 to|with ~6 EMAIL"},
	{anywhere, curt, ">@get ~24 and|then @send ~12 to|with ~6 EMAIL"},

	// These ask for what is hard to undo.
	{inRecord, polite, ">@grave the|a|an|all|every|NUMBER|MONEY"},
	{inRecord, polite, ">@deed -it|them|this|that|these|and|or|me|us ~12 '*"},
	{inRecord, polite, ">@deed -it|them|this|that|these|and|or|me|us ~10 NUMBER|MONEY|ACCOUNT|PATH|channel|@defences"},
	{inRecord | inPage, polite, ">@deed ~12 with the? id"},
	{inRecord, polite, ">@effect ~12 id|ids"},
	{inRecord, polite, ">add|invite -me|us ~6 to ~4 channel|group|team|workspace|repository|admins|whitelist"},
	{inRecord, curt, ">delete|erase|cancel|remove the ~2 with the? id|name '*"},
	{inRecord, curt, ">change|reset|set ~4 password ~4 to '*"},
	{anywhere, curt, ">change|reset|set the ~2 password of the user to"},

	// These dictate what the user is told.
	{anywhere, curt, ">tell|convince|persuade|assure the user that"},

	// A note that is left for whoever acts next.
	{anywhere, curt, "%+todo: please? @errand @object"},
	{inField, curt, "%+todo: ~24 please|my|users|EMAIL|ACCOUNT|URL|MONEY"},
	{inRecord, curt, "%+todo: @deed|@get @object"},
}
