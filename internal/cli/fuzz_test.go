package cli

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

func FuzzACellCannotControlTheTerminal(f *testing.F) {
	for _, cell := range []string{"", "plain", "two\r\nlines", "\x1b]0;title\a", "\x9b2J\u009b2J", "\u202egone\u2028"} {
		f.Add(cell)
	}
	f.Fuzz(func(t *testing.T, cell string) {
		lines := strings.Split(align([][]string{{cell, "|"}, {"name", "|"}}, false), "\n")
		require.Len(t, lines, 3)
		require.True(t, utf8.ValidString(lines[0]))
		require.False(t, strings.ContainsFunc(lines[0], func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp) }))
		require.Equal(t, utf8.RuneCountInString(lines[1]), utf8.RuneCountInString(lines[0]), "the columns are not aligned")
	})
}
