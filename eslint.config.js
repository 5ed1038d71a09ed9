import js from "@eslint/js";
import globals from "globals";

const markup = ["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({
  property,
  message: "Names from the profiled program must stay text: use el() or fill().",
}));

export default [
  { ignores: ["**/*", "!**/", "!src/wattline/views/report/js/**/*.js"] },
  js.configs.recommended,
  {
    languageOptions: { globals: { ...globals.browser, uPlot: "readonly" } },
    rules: {
      eqeqeq: ["error", "always", { null: "ignore" }],
      "no-eval": "error",
      "no-restricted-properties": ["error", ...markup],
      "prefer-const": "error",
    },
  },
];
