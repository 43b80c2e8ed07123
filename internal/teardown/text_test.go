package teardown

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestForeignTextIsNoMarkup(t *testing.T) {
	for text, want := range map[string]string{
		"Pod default/web-1 (budget web)":   "Pod default/web-1 (budget web)",
		"run `decom resume -n a b` now":    "run `decom resume -n a b` now",
		"[click](https://example.com)":     `\[click\](https\://example.com)`,
		"![](x) <img src=x> &amp; **b** _": `\!\[\](x) \<img src=x\> \&amp; \*\*b\*\* \_`,
		"www.example.com":                  `www\.example.com`,
		"a | b\n\n# c":                     `a \| b \# c`,
		"`a | [b](c)`":                     "\\`a \\| \\[b\\](c)\\`",
		"odd ` [b](c)":                     "odd \\` \\[b\\](c)",
		"`` *a* ``":                        "\\`\\` \\*a\\* \\`\\`",
		"\\`*a*`":                          "\\\\`*a*`",
	} {
		assert.Equal(t, want, Markdown(text))
	}
}

func TestALineBreaksBeforeACommandRatherThanInIt(t *testing.T) {
	assert.Equal(t, []string{"one two", "`a b` c"}, wrap("one two `a b` c", 10))
}
