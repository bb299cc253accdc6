// Package judge says what is wrong with a surveyed cluster's services, and how to fix it.
//
// Its functions are pure: each takes a survey, asks one question, and returns a [Finding], which is zero if nothing is wrong.
// The commands choose which questions to ask, and so all of them describe one fault in the same words.
//
// Whether an address is routed is not worked out here. The allocator publishes that with each import, and this package reads it.
package judge
