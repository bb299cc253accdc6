// Package survey reads a cluster once, for a command that reports on it or plans a change to it.
//
// It converts the objects and builds the answers with the plugin's own code, so that a command and the plugin cannot disagree.
// It writes nothing to a cluster. Apart from the imports and their slices, what the user may not read is left out and is not an error.
//
// A survey holds facts. The package judge says what is wrong with them, and the commands print that.
package survey
