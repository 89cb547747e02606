package main

import (
	"bytes"
	"fmt"
	"html"
)

// A panel is a group of bars, one for each contender's median.
type panel struct {
	title  string
	names  []string
	values map[string]samples
	format func(float64) string
}

// chart draws panels on linear scales. It brings its own background, because
// an image cannot know the colour of the page around it.
func chart(panels []panel) []byte {
	const width, margin, barLeft, barRoom, step = 760, 24, 200, 460, 28
	var body bytes.Buffer
	y := 12
	for _, p := range panels {
		y += step
		fmt.Fprintf(&body, `<text x="%d" y="%d" font-size="16" font-weight="600">%s</text>`+"\n", margin, y, html.EscapeString(p.title))
		y += 4
		var longest float64
		for _, s := range p.values {
			longest = max(longest, s.median())
		}
		for _, name := range p.names {
			y += step
			colour, weight := "#9aa4af", 400
			if name == nameWarmpool {
				colour, weight = "#e8590c", 700
			}
			value := p.values[name].median()
			length := max(value/longest*barRoom, 1.5)
			fmt.Fprintf(&body, `<g font-weight="%d"><text x="%d" y="%d" text-anchor="end">%s</text>`, weight, barLeft-10, y, html.EscapeString(name))
			fmt.Fprintf(&body, `<rect x="%d" y="%d" width="%.1f" height="18" fill="%s"/>`, barLeft, y-14, length, colour)
			fmt.Fprintf(&body, `<text x="%.1f" y="%d">%s</text></g>`+"\n", barLeft+length+8, y, p.format(value))
		}
		y += 20
	}
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" role="img" font-family="Helvetica, Arial, sans-serif" font-size="14" fill="#1f2328">
<title>warmpool beside its alternatives</title>
<rect width="%[1]d" height="%[2]d" rx="8" fill="#f6f8fa"/>
%[3]s</svg>
`, width, y+6, &body)
}
