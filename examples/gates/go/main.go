// A gate: each path that the output cites in backticks must exist in $PWD.
package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// Exit codes.
const pass, reject, blocked, fault = 0, 1, 75, 126

// Like src/main.go: relative, with a slash, and in plain characters.
var pathPattern = regexp.MustCompile(`^[\w.-]+/[\w./-]*$`)

func main() {
	defer faultOnPanic()
	verdict, err := judge(os.Getenv("OUTPUT"), os.Getenv("PWD"))
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	os.Exit(verdict)
}

// Left alone, a panic exits with 2, which would count as a rejection.
func faultOnPanic() {
	if cause := recover(); cause != nil {
		fmt.Fprintln(os.Stderr, "panic:", cause)
		os.Exit(fault)
	}
}

func judge(output, pwd string) (int, error) {
	entries, err := os.ReadDir(pwd)
	if err != nil {
		return fault, err
	}
	if len(entries) == 0 {
		fmt.Println("$PWD is empty. Share a directory with --in.")
		return blocked, nil
	}
	text, err := os.ReadFile(output)
	if err != nil {
		return fault, err
	}
	verdict := pass
	for index, span := range strings.Split(string(text), "`") {
		if index%2 == 0 || !pathPattern.MatchString(span) {
			continue
		}
		if _, err := os.Stat(filepath.Join(pwd, span)); err != nil {
			fmt.Printf("`%s` does not exist. Correct it or take it out.\n", span)
			verdict = reject
		}
	}
	return verdict, nil
}
