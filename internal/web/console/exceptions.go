package console

import (
	"net/http"
	"strconv"

	"github.com/toolvigil/toolvigil/internal/model/apiclient"
)

const exceptionsPerPage = 50

type exceptionsPage struct {
	apiclient.ExceptionsResponse
	Total int
	Next  string
	Form  actionForm
}

func exceptions(v *pageRequest) error { return showExceptions(v, nil) }

func showExceptions(v *pageRequest, refusal error) error {
	found := callAPI(v, apiclient.Exceptions, apiclient.ExceptionsRequest{Incident: v.param("incident")})
	if found.Err != nil {
		return found.Err
	}
	first, err := strconv.Atoi(v.param("cursor"))
	if v.param("cursor") != "" && (err != nil || first < 0) {
		return invalid("cursor must come from the link to the next page")
	}
	page := exceptionsPage{Total: len(found.Is.Exceptions), Form: v.actionForm(refusal)}
	if page.Exceptions = found.Is.Exceptions[min(first, page.Total):]; len(page.Exceptions) > exceptionsPerPage {
		page.Exceptions, page.Next = page.Exceptions[:exceptionsPerPage], strconv.Itoa(first+exceptionsPerPage)
	}
	return v.render("exceptions", "Exceptions", page)
}

func withdrawException(v *pageRequest) error {
	request := apiclient.WithdrawRequest{ID: v.param("withdraw"), Signature: v.signature()}
	if request.ID == "" {
		return invalid("withdraw must name an exception")
	}
	// An exception that is not found has been withdrawn already, which is what the visitor wanted.
	if err := callAPI(v, apiclient.WithdrawException, request).Err; err != nil && statusOf(err) != http.StatusNotFound {
		v.status = statusOf(err)
		return showExceptions(v, err)
	}
	v.rememberName(request.By)
	v.redirect(v.here("cursor", ""))
	return nil
}
