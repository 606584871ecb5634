package main

import (
	"fmt"
	"html"
	"slices"
	"strings"

	"github.com/hotrow/hotrow/internal/bench"
)

// The chart's measures, in pixels.
const (
	chartWidth = 800
	margin     = 16
	labelWidth = 250
	longestBar = 410
	lineHeight = 26
	barHeight  = 18
)

// chart draws the rates of the headline scenarios, or else of the first one, as bars on one scale.
func (all results) chart() []byte {
	shown := slices.DeleteFunc(slices.Clone(all), func(r result) bool { return r.load != oneRow.load || r.clients != oneRow.clients })
	if len(shown) == 0 {
		shown = all[:min(len(all), 1)]
	}
	fastest := 1.0
	for _, r := range shown {
		for _, name := range r.contenders {
			fastest = max(fastest, r.median(name, rate))
		}
	}

	var body strings.Builder
	y := 0
	text := func(x int, attributes, content string) {
		fmt.Fprintf(&body, `<text x="%d" y="%d" %s>%s</text>`+"\n", x, y+barHeight-4, attributes, html.EscapeString(content))
	}
	for _, r := range shown {
		y += margin
		text(margin, `font-weight="bold"`, "Operations a second: "+r.String())
		y += lineHeight
		for _, name := range r.contenders {
			length := max(1, int(longestBar*r.median(name, rate)/fastest))
			text(labelWidth-8, `text-anchor="end"`, title(name))
			fmt.Fprintf(&body, `<rect x="%d" y="%d" width="%d" height="%d" fill="%s"/>`+"\n", labelWidth, y, length, barHeight, colour(name))
			text(labelWidth+length+8, "", fmt.Sprintf("%s (%s)", bench.Whole(r.median(name, rate)), r.againstDirect(name)))
			y += lineHeight
		}
	}
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="13" fill="#222">
<rect width="100%%" height="100%%" fill="#fff"/>
%s</svg>
`, chartWidth, y+margin, &body)
}

func colour(contender string) string {
	if _, err := bench.FindMode(contender); err == nil {
		return "#d9480f"
	}
	return "#868e96"
}
