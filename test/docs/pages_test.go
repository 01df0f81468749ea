// Package docs checks the Markdown files against the product: links, commands, flags, configs, chart values and metrics.
package docs

import (
	"bytes"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"

	"github.com/nodewake/nodewake/test/rig"
)

func TestMain(m *testing.M) {
	defer rig.Cleanup()
	m.Run()
}

// page is what the tests need of one Markdown file.
type page struct {
	// path is relative to the repository's root.
	path     string
	headings []string
	links    []snippet
	// spans is the code within sentences and tables.
	spans []snippet
	// blocks is the fenced code, by language.
	blocks map[string][]snippet
}

// snippet is a piece of a page, and where to find it as FILE:LINE.
type snippet struct{ text, where string }

// filesNamed returns the repository's files with this extension, relative to its root.
func filesNamed(t *testing.T, extension string) (paths []string) {
	t.Helper()
	require.NoError(t, fs.WalkDir(os.DirFS(rig.Root()), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && slices.Contains([]string{".git", "bin", "dist", "testdata"}, entry.Name()) && entry.IsDir() {
			return fs.SkipDir
		}
		if filepath.Ext(path) == extension {
			paths = append(paths, path)
		}
		return err
	}))
	require.NotEmpty(t, paths)
	return paths
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(rig.Root(), path))
	require.NoError(t, err)
	return content
}

func readPages(t *testing.T) (pages []page) {
	t.Helper()
	for _, path := range filesNamed(t, ".md") {
		pages = append(pages, parsePage(path, readFile(t, path)))
	}
	return pages
}

func parsePage(path string, source []byte) page {
	p := page{path: path, blocks: map[string][]snippet{}}
	document := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	at := func(node ast.Node, content string) snippet {
		return snippet{content, fmt.Sprintf("%s:%d", path, 1+bytes.Count(source[:max(node.Pos(), 0)], []byte("\n")))}
	}
	for node := range descendants(document) {
		switch node := node.(type) {
		case *ast.Heading:
			p.headings = append(p.headings, textOf(node, source))
		case *ast.Link:
			p.links = append(p.links, at(node, string(node.Destination)))
		case *ast.Image:
			p.links = append(p.links, at(node, string(node.Destination)))
		case *ast.CodeSpan:
			p.spans = append(p.spans, at(node, textOf(node, source)))
		case *ast.FencedCodeBlock:
			language := string(node.Language(source))
			p.blocks[language] = append(p.blocks[language], at(node, string(node.Lines().Value(source))))
		}
	}
	return p
}

func descendants(root ast.Node) iter.Seq[ast.Node] {
	return func(yield func(ast.Node) bool) {
		_ = ast.Walk(root, func(node ast.Node, entering bool) (ast.WalkStatus, error) { // This walker returns no error.
			if entering && !yield(node) {
				return ast.WalkStop, nil
			}
			return ast.WalkContinue, nil
		})
	}
}

func textOf(node ast.Node, source []byte) string {
	var all strings.Builder
	for child := range descendants(node) {
		if piece, ok := child.(*ast.Text); ok {
			all.Write(piece.Value(source))
		}
	}
	return all.String()
}
