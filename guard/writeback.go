package guard

import (
	"encoding/json"

	"github.com/toolvigil/toolvigil/guard/internal/returns"
	"github.com/toolvigil/toolvigil/guard/internal/writeback"
	"github.com/toolvigil/toolvigil/internal/base/rawjson"
	"github.com/toolvigil/toolvigil/internal/content/scan/document"
)

// CheckParams returns a [Denial] if the parameters of a request hold a placeholder, marker or envelope that the guard
// put in a result. [Run.Call] checks a call's arguments itself: use this for the other requests that a model words,
// such as "prompts/get" and "resources/read".
func (g *Guard) CheckParams(params json.RawMessage) error {
	if !g.enforces() {
		return nil
	}
	if d := g.checkMarkers(document.Read(string(params))); d != nil {
		g.warn("refused a request: %v", d)
		return d
	}
	return nil
}

func (g *Guard) checkMarkers(arguments *document.Document) *Denial {
	if path, found := g.ledger.FindID(arguments); found {
		return deny(ControlWriteBack, "the argument %q holds a placeholder, marker, notice or untrusted-data tag that the guard put in a "+
			"result; it is no part of the real text, and would be written in place of it", path)
	}
	return nil
}

// checkWriteBack refuses a call that would send a server the guard's own changes to a result. In Observe mode there are none.
func (g *Guard) checkWriteBack(a *attempt) *Denial {
	if !g.enforces() {
		return nil
	}
	if d := g.checkMarkers(a.document); d != nil {
		return d
	}
	switch loses, cut := g.ledger.Loses(writeback.Call{Tool: a.tool, Arguments: a.document}); {
	case cut:
		return deny(ControlWriteBack, "you were shown only the start of this text, so replacing it would lose the rest")
	case loses:
		return deny(ControlWriteBack, "the guard hid parts of this text from you, so replacing it would lose them")
	}
	return nil
}

// recordShown tells the ledger how much of a result the model gets.
func (g *Guard) recordShown(a *attempt, result json.RawMessage, cleaned returns.Cleaned) {
	call := writeback.Call{Tool: a.tool, Arguments: a.document}
	if a.call.Arguments == nil {
		// A resource names itself in the result.
		if contents := rawjson.Items(rawjson.Parse(result).Get("contents")); len(contents) > 0 {
			call.Arguments = document.Read(`{"uri":` + string(rawjson.Quote(rawjson.Parse(contents[0]).String("uri"))) + `}`)
		} else if a.entry == nil {
			return // No call can overwrite a prompt.
		}
	}
	if a.errorType != "" {
		g.ledger.Answered(call, nil, nil)
		return
	}
	g.ledger.Answered(call, a.returned.Document, cleaned.Hidden)
}
