package console

import (
	"net/http"
	"net/url"
	"path"

	"github.com/toolvigil/toolvigil/internal/model/apiclient"
)

// Challenge asks a browser for a token. The API must use the same one, since a
// browser keeps a password for each realm.
const Challenge = `Basic realm="Toolvigil: any name, and a token as the password"`

const signInPath = "/sign-in"

// signIn makes the browser ask for a token until it has the most privileged one. Without this page, a browser that holds a
// lesser token would never ask again.
func signIn(v *pageRequest) error {
	needed := ""
	if v.MayAct != nil && !v.MayAct(v.r) {
		needed = "acting"
	} else if statusOf(callAPI(v, apiclient.Blocks, apiclient.BlocksRequest{Page: apiclient.Page{Limit: 1}}).Err) == http.StatusForbidden {
		needed = "reading"
	}
	if needed != "" {
		v.w.Header().Set("WWW-Authenticate", Challenge)
		return &apiclient.Error{Status: http.StatusUnauthorized, Message: "this needs the " + needed + " token"}
	}
	v.redirect(v.afterSignIn())
	return nil
}

// signInLink leads to signing in, and from there back to this page.
func (v *pageRequest) signInLink() string { return v.link(signInPath, "next", v.r.URL.RequestURI()) }

// afterSignIn returns the page to go back to. The "next" parameter is untrusted, so only a clean path under the console's root
// and its query are kept.
func (v *pageRequest) afterSignIn() string {
	next, err := url.Parse(v.r.URL.Query().Get("next"))
	if err != nil {
		return v.link("")
	}
	page := url.URL{Path: path.Clean("/" + next.Path), RawQuery: next.Query().Encode()}
	return v.link(page.RequestURI())
}
