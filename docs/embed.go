// Package docs holds the manual, so that the console can serve it from the binary.
package docs

import "embed"

// Pages holds the manual's Markdown files, under their paths within this folder.
//
//go:embed *.md */*.md
var Pages embed.FS
