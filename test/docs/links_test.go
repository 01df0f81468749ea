package docs

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nodewake/nodewake/test/rig"
)

func TestLinksLeadSomewhere(t *testing.T) {
	pages := readPages(t)
	anchors := map[string][]string{}
	for _, p := range pages {
		anchors[p.path] = anchorsOf(p.headings)
	}
	for _, p := range pages {
		for _, link := range p.links {
			address, err := url.Parse(link.text)
			if !assert.NoError(t, err, link.where) || address.IsAbs() {
				continue
			}
			target := p.path
			if address.Path != "" {
				target = filepath.Join(filepath.Dir(p.path), address.Path)
			}
			if _, err := os.Stat(filepath.Join(rig.Root(), target)); err != nil {
				t.Errorf("%s: there is no file %s", link.where, target)
			} else if address.Fragment != "" && !slices.Contains(anchors[target], address.Fragment) {
				t.Errorf("%s: %s has no heading #%s", link.where, target, address.Fragment)
			}
		}
	}
}

var punctuation = regexp.MustCompile(`[^\pL\pN _-]`)

// anchorsOf names headings as GitHub does. A repeated heading gets a number.
func anchorsOf(headings []string) (anchors []string) {
	seen := map[string]int{}
	for _, heading := range headings {
		anchor := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading), ""), " ", "-")
		if seen[anchor]++; seen[anchor] > 1 {
			anchor = fmt.Sprint(anchor, "-", seen[anchor]-1)
		}
		anchors = append(anchors, anchor)
	}
	return anchors
}
