// Package script runs a script as a function: JSON goes in, JSON comes out, and
// the tools that it calls are answered by the host.
//
// A JavaScript or TypeScript script is a module whose default export takes the
// input. JavaScript may also be a bare function body with a global input, which
// must reach a return statement. A Python script defines main(input). It runs with
// the image's node, bun or python3.
//
// Tools are Go functions, so the keys that they hold never enter the container:
//
//	export default async (input) => callTool("weather", {city: input.city})
//
// The input, the calls and the value travel apart from stdout and stderr, so
// nothing that a script prints can pass for them. They are still the script's own
// words: check a tool's arguments as you would any from outside.
package script
