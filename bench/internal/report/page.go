package report

import (
	"errors"
	"strings"
)

const (
	beginMarker = "<!-- results:begin -->"
	endMarker   = "<!-- results:end -->"
)

// Splice puts results between the page's markers, and keeps all the rest. A page without markers
// gets them at its end, and an empty page gets a heading too.
func Splice(page, results string) (string, error) {
	if page == "" {
		page = "# Performance\n\n## Results\n"
	}
	if !strings.Contains(page, beginMarker) && !strings.Contains(page, endMarker) {
		page += "\n" + beginMarker + endMarker + "\n"
	}
	before, rest, _ := strings.Cut(page, beginMarker)
	_, after, found := strings.Cut(rest, endMarker)
	if !found {
		return "", errors.New("the page must have " + beginMarker + " followed by " + endMarker)
	}
	return before + beginMarker + "\n" + results + endMarker + after, nil
}
