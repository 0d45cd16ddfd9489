package console

import (
	"net/http"

	"github.com/toolvigil/toolvigil/internal/model/apiclient"
)

const matchesShown = 200

// lookup takes the value only in a POST, and never shows it again: it may be a
// secret, and must stay out of logs, history and screenshots.
func lookup(v *pageRequest) error {
	var found *result[apiclient.LookupResponse]
	if v.r.Method == http.MethodPost {
		found = new(callAPI(v, apiclient.Lookup,
			apiclient.LookupRequest{Value: v.r.PostForm.Get("value"), Page: apiclient.Page{Limit: matchesShown}}))
		if found.Err != nil {
			v.status = statusOf(found.Err)
		}
	}
	return v.render("lookup", "Look up", found)
}
