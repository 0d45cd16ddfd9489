package console

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"html/template"
	"io/fs"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"
)

//go:embed templates static
var files embed.FS

// templates holds each page with the layout and the shared parts, by the page's name.
var templates = sync.OnceValue(func() map[string]*template.Template {
	shared := template.New("layout.html").Funcs(formats).Funcs(new(pageRequest).funcs())
	template.Must(shared.ParseFS(files, "templates/shared/*.html"))
	names, _ := fs.Glob(files, "templates/*.html") // It fails only on a bad pattern.
	all := map[string]*template.Template{}
	for _, name := range names {
		page := strings.TrimSuffix(strings.TrimPrefix(name, "templates/"), ".html")
		all[page] = template.Must(template.Must(shared.Clone()).ParseFS(files, name))
	}
	return all
})

// A tab is an entry of the navigation bar, with the pages that lie under it.
type tab struct {
	Label, Path string
	Pages       []string
}

var tabs = []tab{
	{"Fleet", "", []string{"overview", "welcome"}},
	{"Incidents", "incidents", []string{"incidents", "incident"}},
	{"Tools", "tools", []string{"tools", "tool"}},
	{"Review", "review", []string{"review"}},
	{"Blocks", "blocks", []string{"blocks", "block"}},
	{"Exceptions", "exceptions", []string{"exceptions"}},
	{"Look up", "lookup", []string{"lookup"}},
	{"Runbooks", "runbooks", []string{"runbooks", "manual"}},
}

// render writes a whole page, or nothing.
func (v *pageRequest) render(name, title string, page any) error {
	t, err := templates()[name].Clone()
	if err != nil {
		return err
	}
	var b bytes.Buffer
	layout := map[string]any{"Name": name, "Title": title, "Page": page, "Tabs": tabs, "Style": styleVersion()}
	if v.standalone {
		layout["Sheet"] = styleSheet()
	}
	if err := t.Funcs(v.funcs()).Execute(&b, layout); err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(v.status)
	_, _ = b.WriteTo(v.w) // It fails only when the visitor has gone.
	return nil
}

// funcs returns the template functions that depend on the request.
func (v *pageRequest) funcs() template.FuncMap {
	return template.FuncMap{
		"link":         v.link,
		"incidentLink": v.incidentLink,
		"here":         v.here,
		"param":        v.param,
		"periods":      func() []period { return periods },
		"now":          func() time.Time { return v.now },
		"recording":    func() bool { return v.Recording },
		"ago":          v.ago,
		"signIn":       v.signInLink,
		"connection":   v.connection,
	}
}

// link returns the address of a path, with pairs of names and values as its
// query. It leaves out empty values.
func (v *pageRequest) link(path string, pairs ...any) string {
	return v.root + strings.TrimPrefix(path, "/") + query(url.Values{}, pairs)
}

// here returns the address of this page, with some of its query replaced.
func (v *pageRequest) here(pairs ...any) string {
	return v.link(v.r.URL.EscapedPath()) + query(v.r.URL.Query(), pairs)
}

func query(values url.Values, pairs []any) string {
	for i := 0; i+1 < len(pairs); i += 2 {
		name, value := fmt.Sprint(pairs[i]), fmt.Sprint(pairs[i+1])
		if t, ok := pairs[i+1].(time.Time); ok {
			value = t.UTC().Format(time.RFC3339Nano)
		}
		if values.Set(name, value); value == "" {
			values.Del(name)
		}
	}
	return strings.TrimSuffix("?"+values.Encode(), "?")
}

var styleSheet = sync.OnceValue(func() template.CSS {
	sheet, _ := files.ReadFile("static/console.css") // It is embedded.
	return template.CSS(sheet)
})

// styleVersion is part of the style sheet's address, so that it can be cached for good.
var styleVersion = sync.OnceValue(func() string {
	sum := sha256.Sum256([]byte(styleSheet()))
	return fmt.Sprintf("%x", sum[:6])
})

func static(v *pageRequest) error {
	name := "static/" + v.r.PathValue("name")
	content, err := files.ReadFile(name)
	if err != nil {
		return errNoPage
	}
	v.w.Header().Set("Cache-Control", "private, max-age=31536000")
	http.ServeContent(v.w, v.r, name, time.Time{}, bytes.NewReader(content))
	return nil
}
