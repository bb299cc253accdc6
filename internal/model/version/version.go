// Package version names this release.
package version

// Number is the release that this source is, or is on the way to. The chart's appVersion matches it.
const Number = "0.3.0"
