// Package config turns flags, the server's YAML file and the environment into the
// configuration of pools and of a server, and knows the default folders.
//
// A setting is defined once, as a flag. The file has no schema of its own: a key
// is the name of a flag, and its value is given to that flag as the text that was typed.
package config
