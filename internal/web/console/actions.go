package console

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// nameCookie spares an operator from typing their name for each action.
const nameCookie = "toolvigil_name"

// actionForm is the state of a form that acts on an incident, a block or an exception.
type actionForm struct {
	// Offered is set if the visitor may act, and SignIn if another token would let them.
	Offered, SignIn bool
	By, Note        string
	Refusal         error
}

// Stale reports whether the form was refused because its incident had changed since it was shown.
func (f actionForm) Stale() bool { return statusOf(f.Refusal) == http.StatusConflict }

func (v *pageRequest) actionForm(refusal error) actionForm {
	form := actionForm{By: v.r.PostForm.Get("by"), Note: v.r.PostForm.Get("note"), Refusal: refusal}
	if !v.Recording && v.MayAct != nil {
		form.Offered = v.MayAct(v.r)
		form.SignIn = !form.Offered
	}
	var remembered string
	if cookie, err := v.r.Cookie(nameCookie); err == nil {
		remembered, _ = url.QueryUnescape(cookie.Value) // A spoilt cookie leaves the field empty.
	}
	user, _, _ := v.r.BasicAuth()
	form.By = cmp.Or(form.By, remembered, user)
	return form
}

// signature reads a form's name and note. A browser sends each line break as two characters, where the visitor typed one.
func (v *pageRequest) signature() apiclient.Signature {
	return apiclient.Signature{By: v.param("by"), Note: strings.ReplaceAll(v.param("note"), "\r\n", "\n")}
}

func actOnIncident(v *pageRequest) error {
	request := apiclient.ActionRequest{
		ID: v.r.PathValue("id"), Kind: record.ActionKind(v.param("kind")),
		Signature: v.signature(), Revision: v.param("revision"),
	}
	// The API refuses a snooze that is left without an end.
	if length, err := time.ParseDuration(v.param("for")); err == nil && request.Kind == record.ActSnooze {
		request.Until = v.now.Add(length)
	}
	if err := callAPI(v, apiclient.ActOnIncident, request).Err; err != nil {
		v.status = statusOf(err)
		return showIncident(v, err)
	}
	v.rememberName(request.By)
	v.redirect(v.incidentLink(request.ID))
	return nil
}

func (v *pageRequest) rememberName(name string) {
	const year = 365 * 24 * 3600
	http.SetCookie(v.w, &http.Cookie{Name: nameCookie, Value: url.QueryEscape(name), Path: "/", MaxAge: year, HttpOnly: true,
		SameSite: http.SameSiteLaxMode})
}
