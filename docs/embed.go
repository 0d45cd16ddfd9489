// Package docs holds the manual, so that the binary can serve its runbooks.
package docs

import "embed"

// Pages holds the manual's Markdown files, under their paths within this folder.
//
//go:embed */*.md
var Pages embed.FS
