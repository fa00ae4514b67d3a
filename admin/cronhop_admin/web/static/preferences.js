// Runs before the page is drawn, so that a dark page never flashes light.
document.documentElement.dataset.bsTheme =
  localStorage.getItem("cronhop-theme") ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
