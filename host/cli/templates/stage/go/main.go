// A program stage: counts the words in the files of $INPUT, and writes that to $OUTPUT.
package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
)

const blocked, fault = 75, 126

func main() {
	defer faultOnPanic()
	input := os.Getenv("INPUT")
	entries, err := os.ReadDir(input)
	check(err)
	words := 0
	for _, entry := range entries {
		text, err := os.ReadFile(filepath.Join(input, entry.Name()))
		check(err)
		words += len(bytes.Fields(text))
	}
	if words == 0 {
		fmt.Println("The input has no words.")
		os.Exit(blocked)
	}
	check(os.WriteFile(os.Getenv("OUTPUT"), fmt.Appendf(nil, "words: %d\n", words), 0o644))
}

// Left alone, a panic exits with 2, which would count as a rejection.
func faultOnPanic() {
	if cause := recover(); cause != nil {
		fmt.Fprintln(os.Stderr, "panic:", cause)
		os.Exit(fault)
	}
}

func check(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(fault)
	}
}
