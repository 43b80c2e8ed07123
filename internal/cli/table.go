package cli

import (
	"io"
	"os"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/decom/decom/internal/runs"
)

// printable keeps text from a cluster or a cloud from sending control codes to the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r == '\n' || unicode.IsGraphic(r) {
			return r
		}
		return ' '
	}, text)
}

func oneLine(text string) string { return strings.ReplaceAll(printable(text), "\n", " ") }

// table writes aligned rows. A row's last cell may be of any length.
func table(out io.Writer, rows [][]string) error {
	_, err := io.WriteString(out, align(rows, wantsColour(isTerminal(out))))
	return err
}

// tables writes several tables, each with columns of its own.
func tables(out io.Writer, all ...[][]string) error {
	for _, rows := range all {
		if err := table(out, rows); err != nil {
			return err
		}
	}
	return nil
}

// align does without text/tabwriter, which would count a colour's codes as text.
func align(rows [][]string, colour bool) string {
	widths := map[int]int{}
	for _, row := range rows {
		for i := range len(row) - 1 {
			widths[i] = max(widths[i], utf8.RuneCountInString(oneLine(row[i])))
		}
	}
	var all strings.Builder
	for _, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			cell = oneLine(cell)
			line.WriteString(paint(cell, colour) + strings.Repeat(" ", max(widths[i]-utf8.RuneCountInString(cell), 0)+2))
		}
		all.WriteString(strings.TrimRight(line.String(), " ") + "\n")
	}
	return all.String()
}

func isTerminal(out io.Writer) bool {
	file, ok := out.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func wantsColour(terminal bool) bool {
	return terminal && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}

// paint colours a cell that is a state. The colour adds no information, so output without it loses nothing.
func paint(cell string, colour bool) string {
	const red, green, yellow, reset = "\x1b[31m", "\x1b[32m", "\x1b[33m", "\x1b[0m"
	if !colour {
		return cell
	}
	switch runs.State(cell) {
	case runs.Blocked, runs.Aborted, failed, refused:
		return red + cell + reset
	case runs.LeftOver, runs.Paused, runs.Stopped, forced:
		return yellow + cell + reset
	case runs.Done:
		return green + cell + reset
	default:
		return cell
	}
}
