// Gives the texts of a page whose contrast is below 4.5 to 1, which WCAG asks for at level AA.
() => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  function luminance(colors) {
    for (const color of colors) {
      canvas.fillStyle = color;
      canvas.fillRect(0, 0, 1, 1);
    }
    const linear = (value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4);
    const [red, green, blue] = [...canvas.getImageData(0, 0, 1, 1).data].map((it) => linear(it / 255));
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
  }
  const backgrounds = (element) =>
    element ? [...backgrounds(element.parentElement), getComputedStyle(element).backgroundColor] : [];
  const hasText = (element) => [...element.childNodes].some((node) => node.data?.trim());
  function isFaint(element) {
    const ratio = luminance([getComputedStyle(element).color]) / luminance(backgrounds(element));
    return Math.max(ratio, 1 / ratio) < 4.5;
  }
  const shown = [...document.body.querySelectorAll("*")].filter((it) => it.checkVisibility() && hasText(it));
  return shown.filter(isFaint).map((element) => element.textContent);
};
