package console

import (
	"html/template"
	"io/fs"
	"net/url"
	"path"
	"strings"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/parser"
	mdtext "github.com/yuin/goldmark/text"

	"github.com/toolvigil/toolvigil/detectors"
	"github.com/toolvigil/toolvigil/docs"
)

// markdown leaves out raw HTML, and aligns cells without the inline styles that the security policy forbids.
var markdown = goldmark.New(
	goldmark.WithExtensions(extension.NewTable(extension.WithTableCellAlignMethod(extension.TableCellAlignAttribute))),
	goldmark.WithParserOptions(parser.WithAutoHeadingID()),
)

func runbook(v *pageRequest) error { return showManual(v, "runbooks/"+v.r.PathValue("name")+".md") }

// manual shows a page by its name alone, so that its address does not depend on the folder that it is in.
func manual(v *pageRequest) error {
	var found string
	err := fs.WalkDir(docs.Pages, ".", func(file string, _ fs.DirEntry, err error) error {
		if path.Base(file) == v.r.PathValue("name")+".md" {
			found = file
		}
		return err
	})
	if err != nil {
		return err
	}
	return showManual(v, found)
}

func showManual(v *pageRequest, file string) error {
	source, err := docs.Pages.ReadFile(file)
	if err != nil {
		return errNoPage
	}
	document := markdown.Parser().Parse(mdtext.NewReader(source))
	v.relink(document, path.Dir(file))
	body, err := toHTML(source, document)
	if err != nil {
		return err
	}
	title, _, _ := strings.Cut(string(source), "\n")
	return v.render("manual", strings.TrimPrefix(title, "# "), body)
}

func toHTML(source []byte, node ast.Node) (template.HTML, error) {
	var b strings.Builder
	err := markdown.Renderer().Render(&b, source, node)
	return template.HTML(b.String()), err
}

// relink points the links between the manual's files at their pages. A link to any other file of the repository
// becomes its text, and images are removed.
func (v *pageRequest) relink(parent ast.Node, dir string) {
	for node := parent.FirstChild(); node != nil; {
		next := node.NextSibling()
		switch n := node.(type) {
		case *ast.Image:
			parent.RemoveChild(parent, n)
		case *ast.Link:
			if target, ok := v.manualLink(dir, string(n.Destination)); ok {
				n.Destination = []byte(target)
				break
			}
			for n.HasChildren() {
				parent.InsertBefore(parent, n, n.FirstChild())
			}
			parent.RemoveChild(parent, n)
		default:
			v.relink(n, dir)
		}
		node = next
	}
}

func (v *pageRequest) manualLink(dir, target string) (string, bool) {
	u, err := url.Parse(target)
	if err != nil || u.IsAbs() || u.Path == "" {
		return target, err == nil
	}
	file := path.Join(dir, u.Path)
	if _, err := fs.Stat(docs.Pages, file); err != nil {
		return "", false
	}
	if !strings.HasPrefix(file, "runbooks") {
		file = "manual/" + path.Base(file)
	}
	return strings.TrimSuffix(v.link(strings.TrimSuffix(file, ".md"))+"#"+u.EscapedFragment(), "#"), true
}

type runbookEntry struct {
	Detector string
	Opening  template.HTML
}

// runbooks lists each detector with its runbook's opening paragraph.
func runbooks(v *pageRequest) error {
	var entries []runbookEntry
	for _, name := range detectors.Names() {
		source, err := docs.Pages.ReadFile("runbooks/" + name + ".md")
		if err != nil {
			return err
		}
		document := markdown.Parser().Parse(mdtext.NewReader(source))
		v.relink(document, "runbooks")
		entry := runbookEntry{Detector: name}
		for node := document.FirstChild(); node != nil && entry.Opening == ""; node = node.NextSibling() {
			if node.Kind() == ast.KindParagraph {
				if entry.Opening, err = toHTML(source, node); err != nil {
					return err
				}
			}
		}
		entries = append(entries, entry)
	}
	return v.render("runbooks", "Runbooks", entries)
}
