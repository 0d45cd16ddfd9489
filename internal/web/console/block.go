package console

import (
	"net/http"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/blocking"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// blockPage previews a block. The target is passed in the query, because a browser changes the line breaks in a form's field.

type blockPage struct {
	Target  record.Target
	Preview result[apiclient.BlockPreview]
	Form    actionForm
}

// blockLink leads to the preview of a block on behalf of an incident, or is "" if there is no target.
func (v *pageRequest) blockLink(target record.Target, incident string) string {
	if blocking.Check(target) != nil {
		return ""
	}
	pairs := []any{"incident", incident}
	for _, field := range blocking.Flags(&target) {
		pairs = append(pairs, field.Name, *field.Value)
	}
	return v.link("block", pairs...)
}

func (v *pageRequest) target() (target record.Target) {
	for _, field := range blocking.Flags(&target) {
		*field.Value = v.param(field.Name)
	}
	return target
}

func previewBlock(v *pageRequest) error { return showPreview(v, nil) }

func showPreview(v *pageRequest, refusal error) error {
	page := blockPage{Target: v.target(), Form: v.actionForm(refusal)}
	if err := blocking.Check(page.Target); err != nil {
		return invalid(err.Error())
	}
	if id := v.param("incident"); id != "" && refusal == nil {
		page.Form.Note = "incident " + id
	}
	page.Preview = callAPI(v, apiclient.PreviewBlock, page.Target)
	return v.render("block", "Block "+page.Target.String(), page)
}

func placeBlock(v *pageRequest) error {
	request := apiclient.PlaceBlockRequest{Target: v.target(), Reason: v.param("note"), By: v.param("by")}
	if lasts := v.param("for"); lasts != "" {
		length, err := time.ParseDuration(lasts)
		if err != nil || length < time.Second {
			return invalid("for must be a duration such as 4h, or left out")
		}
		request.Seconds = int(length / time.Second)
	}
	if err := callAPI(v, apiclient.PlaceBlock, request).Err; err != nil {
		v.status = statusOf(err)
		return showPreview(v, err)
	}
	v.afterBlock(request.By)
	return nil
}

func liftBlock(v *pageRequest) error {
	request := apiclient.LiftBlocksRequest{ID: v.param("lift"), Signature: v.signature()}
	// A block that is not found has been lifted or has expired, which is what the visitor wanted.
	if err := callAPI(v, apiclient.LiftBlocks, request).Err; err != nil && statusOf(err) != http.StatusNotFound {
		return err
	}
	v.afterBlock(request.By)
	return nil
}

// afterBlock redirects to a page that shows which guards have confirmed the change.
func (v *pageRequest) afterBlock(by string) {
	v.rememberName(by)
	if id := v.param("incident"); id != "" {
		v.redirect(v.incidentLink(id))
	} else {
		v.redirect(v.link("blocks"))
	}
}

// activeBlocks is the data of the shared template that lists the blocks in force.
type activeBlocks struct {
	Blocks   []apiclient.BlockStatus
	Form     actionForm
	Incident string
}

func blocks(v *pageRequest) error {
	const perPage = 10 // Each costs a query.
	found := callAPI(v, apiclient.Blocks,
		apiclient.BlocksRequest{Active: true, Page: apiclient.Page{Limit: perPage, Cursor: v.param("cursor")}})
	if found.Err != nil {
		return found.Err
	}
	standing := activeBlocks{Form: v.actionForm(nil)}
	for _, b := range found.Is.Blocks {
		status := callAPI(v, apiclient.Block, apiclient.ByID{ID: b.ID})
		if status.Err != nil {
			return status.Err
		}
		standing.Blocks = append(standing.Blocks, status.Is)
	}
	return v.render("blocks", "Blocks", map[string]any{"Standing": standing, "Next": found.Is.Next})
}
