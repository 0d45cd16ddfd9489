package docs

import (
	"io/fs"
	"net/url"
	"os"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
)

var repository = os.DirFS("..")

// link is a relative link, with its file given from the top of the repository.
type link struct{ file, anchor string }

// outline returns a Markdown file's relative links, and the anchors that the console gives its headings.
func outline(t *testing.T, file string) (links []link, anchors []string) {
	t.Helper()
	source, err := fs.ReadFile(repository, file)
	require.NoError(t, err)
	add := func(destination []byte) {
		u, err := url.Parse(string(destination))
		require.NoError(t, err, file)
		switch {
		case u.IsAbs():
		case u.Path == "":
			links = append(links, link{file, u.Fragment})
		default:
			links = append(links, link{path.Join(path.Dir(file), u.Path), u.Fragment})
		}
	}
	markdown := goldmark.New(goldmark.WithExtensions(extension.Table), goldmark.WithParserOptions(parser.WithAutoHeadingID()))
	require.NoError(t, ast.Walk(markdown.Parser().Parse(text.NewReader(source)), func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if !entering {
			return ast.WalkContinue, nil
		}
		switch n := node.(type) {
		case *ast.Link:
			add(n.Destination)
		case *ast.Image:
			add(n.Destination)
		case *ast.Heading:
			id, _ := n.AttributeString("id")
			anchors = append(anchors, string(id.([]byte)))
		}
		return ast.WalkContinue, nil
	}))
	return links, anchors
}

// manualPages lists the Markdown files under docs/, from the top of the repository.
func manualPages(t *testing.T) []string {
	t.Helper()
	var pages []string
	require.NoError(t, fs.WalkDir(repository, "docs", func(file string, _ fs.DirEntry, err error) error {
		if path.Ext(file) == ".md" {
			pages = append(pages, file)
		}
		return err
	}))
	require.NotEmpty(t, pages)
	return pages
}

func TestEveryLinkResolves(t *testing.T) {
	for _, file := range append(manualPages(t), "README.md", "CONTRIBUTING.md", "SECURITY.md", "CHANGELOG.md") {
		links, _ := outline(t, file)
		for _, l := range links {
			if _, err := fs.Stat(repository, l.file); err != nil {
				t.Errorf("%s links to %s, which does not exist", file, l.file)
			} else if l.anchor != "" {
				_, anchors := outline(t, l.file)
				assert.Contains(t, anchors, l.anchor, "%s links to a heading that %s lacks", file, l.file)
			}
		}
	}
}

// The index leaves the runbooks to the generated table of detectors, so that a new detector needs no edit to it.
func TestEveryPageIsInTheIndex(t *testing.T) {
	const index = "docs/README.md"
	listed := map[string]bool{index: true}
	links, _ := outline(t, index)
	for _, l := range links {
		listed[l.file] = true
	}
	links, _ = outline(t, "docs/reference/detectors.md")
	for _, l := range links {
		if path.Dir(l.file) == "docs/runbooks" {
			listed[l.file] = true
		}
	}
	for _, page := range manualPages(t) {
		assert.True(t, listed[page], "%s cannot be found from %s", page, index)
	}
}

// The console finds a page in the binary by its base name alone.
func TestEveryPageIsEmbeddedUnderItsOwnName(t *testing.T) {
	byName := map[string]string{}
	for _, page := range manualPages(t) {
		_, err := fs.Stat(Pages, strings.TrimPrefix(page, "docs/"))
		assert.NoError(t, err, "%s is not embedded", page)
		assert.Empty(t, byName[path.Base(page)], "another page has the name of %s", page)
		byName[path.Base(page)] = page
	}
}
