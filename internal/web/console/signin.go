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

// signIn makes the browser ask for a token until it has the one that may do the
// most. Left alone, a browser that holds a lesser token would never ask again.
func signIn(v *visit) error {
	needed := ""
	if v.MayAct != nil && !v.MayAct(v.r) {
		needed = "acting"
	} else if statusOf(ask(v, apiclient.Blocks, apiclient.BlocksRequest{Page: apiclient.Page{Limit: 1}}).Err) == http.StatusForbidden {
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
func (v *visit) signInLink() string { return v.link(signInPath, "next", v.r.URL.RequestURI()) }

// afterSignIn returns the page to go back to. Anybody can write a link that
// names it, so only a clean path under the console's top and a query are kept.
func (v *visit) afterSignIn() string {
	next, err := url.Parse(v.r.URL.Query().Get("next"))
	if err != nil {
		return v.link("")
	}
	page := url.URL{Path: path.Clean("/" + next.Path), RawQuery: next.Query().Encode()}
	return v.link(page.RequestURI())
}
